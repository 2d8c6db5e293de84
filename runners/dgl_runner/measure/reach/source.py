"""A Python file as its functions, and the statements that importing it runs. Pure."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

_Def = ast.FunctionDef | ast.AsyncFunctionDef
MEMO = re.compile("cache|memo|lazy|once|singleton|fixture", re.IGNORECASE)
_HARMLESS = frozenset(
    """
    property setter getter deleter staticmethod classmethod abstractmethod overload override final wraps
    lru_cache cache cached_property contextmanager asynccontextmanager total_ordering dataclass field
    runtime_checkable unique auto TypeVar ParamSpec NewType cast namedtuple partial getLogger compile escape
    bool bytes chr dict float frozenset int len list max min object ord range set sorted str sum tuple zip
    format items join keys lower maketrans split strip upper values
    """.split()  # noqa: SIM905
)
"""Calls and decorators that give a value, and leave nothing else behind."""
_NEVER_RUN = re.compile(r"(typing\.)?TYPE_CHECKING|__name__ == '__main__'")


@dataclass
class Code:
    line: int
    text: str
    """Equal where only comments, docstrings, layout and the bodies of inner functions differ."""
    names: set[str] = field(default_factory=set)
    """The variables that it mentions."""
    attributes: set[str] = field(default_factory=set)
    """The names that it may look up elsewhere: attributes, imported names, and words in quotes."""
    binds: set[str] = field(default_factory=set)
    owner: str = ""
    """Its class."""


@dataclass
class Function(Code):
    name: str = ""
    """With those of its class and of the functions around it."""
    last_line: int = 0
    docstring: str = ""
    decorators: set[str] = field(default_factory=set)
    remembers: bool = False
    """It may keep a result, so that a later call does not repeat the work."""


@dataclass
class Statement(Code):
    has_effects: bool = False
    """It may do more than give its names their values."""
    is_function: bool = False
    is_class: bool = False
    imported: str = ""


def _word(node: ast.AST) -> str:
    """The last name in `a.b`, `a.b()` or `a.b[c]`."""
    while isinstance(node, ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "attr", "") or getattr(node, "id", "")


def _walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (inner for node in nodes for inner in ast.walk(node))


def _is_stored(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)


def _read(code: Code, nodes: Iterable[ast.AST]) -> None:
    for node in _walk(nodes):
        if _is_stored(node) and not isinstance(node, ast.Tuple | ast.List | ast.Starred):
            code.binds.add(_word(node))
        elif isinstance(node, ast.Name):
            code.names.add(node.id)
        elif isinstance(node, ast.Attribute):
            code.attributes.add(node.attr)
        elif isinstance(node, ast.alias):
            code.attributes.add(node.name)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            code.attributes.update(word for word in node.value.split(".") if word.isidentifier())
        if isinstance(node, ast.AugAssign):
            (code.names if isinstance(node.target, ast.Name) else code.attributes).add(_word(node.target))


def _is_doc(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _remembers(node: _Def, function: Function) -> bool:
    nodes = list(_walk(node.body))
    if any(map(MEMO.search, function.decorators)) or any(
        isinstance(n, ast.Global | ast.Nonlocal) for n in nodes
    ):
        return True
    stored = {_word(n) for n in nodes if isinstance(n, ast.Attribute | ast.Subscript) and _is_stored(n)}
    reads_back = not stored.isdisjoint(function.names | function.attributes)
    return "setdefault" in function.attributes or (
        reads_back and any(isinstance(n, ast.If | ast.Try) for n in nodes)
    )


class _Functions(ast.NodeTransformer):
    """Takes each function out of the tree, and leaves its decorators and defaults, which run outside it."""

    def __init__(self) -> None:
        self.found: list[Function] = []
        self._around: list[str] = []
        self._owner = ""

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        outer, self._owner = self._owner, node.name
        self._visit_inside(node)
        self._owner = outer
        return node

    def _visit_inside(self, node: _Def | ast.ClassDef) -> None:
        self._around.append(node.name)
        node.body = [each for each in node.body if not _is_doc(each)]
        self.generic_visit(node)
        self._around.pop()

    def visit_FunctionDef(self, node: _Def) -> ast.AST:
        docstring = ast.get_docstring(node) or ""
        self._visit_inside(node)
        function = Function(
            min(each.lineno for each in (node, *node.decorator_list)),
            ast.dump(node),
            owner=self._owner,
            name=".".join([*self._around, node.name]),
            docstring=docstring,
            last_line=node.end_lineno or node.lineno,
            decorators={_word(each) for each in node.decorator_list},
        )
        _read(function, [*node.body, *node.args.defaults, *filter(None, node.args.kw_defaults)])
        function.remembers = _remembers(node, function)
        self.found.append(function)
        defaults = [each for each in (*node.args.defaults, *node.args.kw_defaults) if each]
        node.body = [ast.Expr(each) for each in defaults if _calls_out([each])]
        node.args, node.returns = ast.arguments([], [], None, [], [], None, []), None
        return node

    visit_AsyncFunctionDef = visit_FunctionDef


def _calls_out(nodes: Iterable[ast.AST]) -> bool:
    return any(isinstance(node, ast.Call) and _word(node) not in _HARMLESS for node in _walk(nodes))


def _statement(node: ast.stmt, parts: list[ast.AST], owner: str, label: str = "") -> Statement:
    found = Statement(node.lineno, f"{owner} {label} {[ast.dump(part) for part in parts]}", owner=owner)
    _read(found, parts)
    found.has_effects = _calls_out(parts)
    return found


def _statements(body: list[ast.stmt], owner: str = "") -> Iterator[Statement]:
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            source = f"{getattr(node, 'level', '')} {getattr(node, 'module', '')}"
            for alias in node.names:
                name = alias.asname or alias.name.partition(".")[0]
                text = f"{owner} {source} {alias.name} {name}"
                has_effects = alias.name == "*" or getattr(node, "module", "") == "__future__"
                yield Statement(
                    node.lineno, text, binds={name}, owner=owner, has_effects=has_effects, imported=alias.name
                )
        elif isinstance(node, _Def | ast.ClassDef):
            yield from _definition(node, owner)
        elif isinstance(node, ast.If) and _NEVER_RUN.fullmatch(ast.unparse(node.test)):
            yield from _statements(node.orelse, owner)
        elif isinstance(node, ast.If | ast.Try):
            yield from _branches(node, owner)
        elif not (_is_doc(node) or isinstance(node, ast.Pass)):
            found = _statement(node, [node], owner)
            changes_others = any(
                _is_stored(n) for n in ast.walk(node) if isinstance(n, ast.Attribute | ast.Subscript)
            )
            found.has_effects |= changes_others or not isinstance(node, ast.Assign | ast.AnnAssign)
            yield found


def _definition(node: _Def | ast.ClassDef, owner: str) -> Iterator[Statement]:
    is_class = isinstance(node, ast.ClassDef)
    rest = [*node.bases, *node.keywords] if isinstance(node, ast.ClassDef) else node.body
    found = _statement(node, [*node.decorator_list, *rest], owner, f"{is_class} {node.name}")
    found.binds, found.is_function, found.is_class = {node.name}, not is_class, is_class
    found.has_effects |= any(_word(each) not in _HARMLESS for each in node.decorator_list)
    yield found
    if is_class:
        yield from _statements(node.body, node.name)


def _branches(node: ast.If | ast.Try, owner: str) -> Iterator[Statement]:
    """What they hold, and one more statement for the choice between them."""
    handlers = getattr(node, "handlers", [])
    bodies = [node.body, node.orelse, getattr(node, "finalbody", []), *(each.body for each in handlers)]
    inner = [list(_statements(body, owner)) for body in bodies]
    tests = [node.test] if isinstance(node, ast.If) else [each.type for each in handlers if each.type]
    choice = _statement(node, list(tests), owner, str([[each.text for each in body] for body in inner]))
    for each in (each for body in inner for each in body):
        choice.binds |= each.binds
        choice.has_effects |= each.has_effects
        yield each
    yield choice


class Source:
    """Raises `SyntaxError`, `ValueError` or `RecursionError`."""

    def __init__(self, text: bytes) -> None:
        tree, taken = ast.parse(text), _Functions()
        taken.visit(tree)
        seen: Counter[str] = Counter()
        self.functions: dict[tuple[str, int], Function] = {}
        """By name, and by place among namesakes such as a property's getter and setter."""
        for function in taken.found:
            self.functions[function.name, seen[function.name]] = function
            seen[function.name] += 1
        self.statements = list(_statements(tree.body))

    def at(self, line: int, name: str) -> Function | None:
        """The innermost one that holds the code object of this first line and name."""
        around = (each for each in self.functions.values() if each.line <= line <= each.last_line)
        return None if name == "<module>" else next(around, None)
