"""The slowdowns that `causes.py` plants, and the projects that it plants them in."""

from typing import NamedTuple

from benchmarks.real_suites.edits import Edit, constant, in_c_starts_with, starts_with, swapped, uncached


class Project(NamedTuple):
    commit: str
    package: str
    """Its folder, from which the files below are named."""
    suite: dict[str, str] | None = None
    """Its own, if that is used."""
    workload: str = ""
    """A file of `workloads`, for a project whose own benchmarks are missing or slow."""
    setup: str = ""


class Plant(NamedTuple):
    kind: str
    benchmark: str
    site: str
    """`FILE:FUNCTION`. For a constant, the function is the one that reads it."""
    edit: Edit
    decoys: str
    """Other sites that the benchmark runs. They get a harmless edit, so that the diff alone tells nothing."""


_ASV = {"kind": "asv", "path": "benchmarks"}
PROJECTS = {
    "rich": Project("42899d8a", "rich", _ASV),
    "packaging": Project("053c8846", "src/packaging", _ASV),
    "graphql-core": Project(
        "e49e4e2d", "src/graphql", {"kind": "pytest-benchmark", "path": "tests/benchmarks"}, "of_graphql.py"
    ),
    "networkx": Project("cfc6b79f", "networkx", workload="of_networkx.py"),
    "multidict": Project(
        "41c1b914", "multidict", workload="of_multidict.py", setup="python setup.py build_ext --inplace"
    ),
    "kornia": Project("b4f5a78a", "kornia", workload="of_kornia.py"),
}

CALL, ALGORITHM, CACHE, CONSTANT = "an added call", "a worse algorithm", "a lost cache", "a changed constant"
COPY, THREAD, IN_C = "a copy in NumPy or torch", "work in a thread", "a C extension"


def _in_a_thread(work: str) -> Edit:
    return starts_with(f"import threading\n_other = threading.Thread({work})\n_other.start()\n_other.join()")


_WRAP, _WRAPPING = "TextSuite.time_wrapping$", "text.py:Text.wrap text.py:Text.truncate"
_TABLE, _PRINTING = "time_table_no_wrapping", "console.py:Console.print cells.py:cell_len"
_VERSIONS = "version.py:Version.__init__ version.py:Version.__lt__"
_PARSING = "language/parser.py:parse language/lexer.py:Lexer.read_name"
_CENTRAL = "algorithms/centrality/betweenness.py"
_BETWEENNESS = f"{_CENTRAL}:betweenness_centrality {_CENTRAL}:_rescale"
_FLOYD = "algorithms/shortest_paths/dense.py:floyd_warshall_numpy"
_MATRIX, _SIZE = "convert_matrix.py:to_numpy_array", "classes/graph.py:Graph.__len__"
_CLUSTER, _WEIGHTED = "algorithms/cluster.py", "algorithms/shortest_paths/weighted.py"
_TABLE_H = "_multilib/hashtable.h"
_LOOKING_UP = f"_multidict.c:multidict_mp_subscript {_TABLE_H}:md_calc_identity"
_SCAN = (
    "for (volatile Py_ssize_t i = 0; i < md->keys->nentries; i++) "
    "if (htkeys_entries(md->keys)[i].value == NULL) break;"
)

# fmt: off
PLANTS = {
    "rich": [
        Plant(CALL, _WRAP, "text.py:Text.rstrip_end", starts_with("self.copy()"), _WRAPPING),
        Plant(CALL, _WRAP, "_wrap.py:divide_line", starts_with("list(words(text * 3))"), _WRAPPING),
        Plant(CALL, _TABLE, "table.py:Table._calculate_column_widths",
              starts_with("[self._measure_column(console, options, c) for c in self.columns]"), _PRINTING),
        Plant(CALL, "time_pretty$", "pretty.py:traverse",
              starts_with("__import__('copy').deepcopy([_object, dict(_object)])\nrepr([_object] * 50)"),
              _PRINTING),
        Plant(ALGORITHM, _WRAP, "text.py:Text.divide",
              swapped("list(offsets)", "[m for n in range(len(self) + 1) for m in offsets if m == n]"),
              _WRAPPING),
        Plant(CACHE, "time_wrapping_unicode_heavy$", "cells.py:cached_cell_len", uncached, _WRAPPING),
        Plant(CACHE, "time_parse_mixed", "style.py:Style.parse", uncached, "style.py:Style.__init__"),
        Plant(CACHE, "ColorSuite.time_downgrade_to_eight", "color.py:Color.downgrade", uncached,
              "color.py:Color.system"),
        Plant(CONSTANT, _WRAP, "_wrap.py:words",
              constant("re_word", r"re.compile(r'(?=(?:.|\n)*$)\s*\S+\s*')"), _WRAPPING),
        Plant(CONSTANT, "TextSuite.time_divide$", "control.py:strip_control_codes",
              constant("_CONTROL_STRIP_TRANSLATE", "{ord('e'): 'é'}"),
              "text.py:Text.divide text.py:Text.__init__"),
        Plant(THREAD, _TABLE, "table.py:Table._render", _in_a_thread("target=repr, args=[[*range(9000)]]"),
              _PRINTING),
    ],
    "packaging": [
        Plant(CONSTANT, "TimeVersionSuite.time_constructor", "version.py:Version.__init__",
              constant("_SIMPLE_VERSION_INDICATORS", "frozenset()"), "version.py:_parse_letter_version"),
        Plant(CACHE, "time_hash_warm", "version.py:Version.__hash__",
              starts_with("self._hash_cache = self._key_cache = None"), "version.py:_cmpkey"),
        Plant(ALGORITHM, "time_sort_cold", "version.py:_cmpkey", starts_with("sorted(release * 30)"),
              _VERSIONS),
        Plant(CALL, "TimeRequirementSuite.time_constructor", "_tokenizer.py:Tokenizer.check",
              starts_with("self.source[self.position :].split()"),
              "requirements.py:Requirement.__init__ _tokenizer.py:Tokenizer.read"),
    ],
    "graphql-core": [
        Plant(CALL, "time_repeated_fields",
              "validation/rules/overlapping_fields_can_be_merged.py:find_conflict",
              starts_with("print_ast(field1[1])"),
              "validation/validate.py:validate language/visitor.py:visit"),
        Plant(ALGORITHM, "test_parse_kitchen_sink", "language/lexer.py:Lexer.create_token",
              starts_with("self.source.body[:start].splitlines()"), _PARSING),
        Plant(CACHE, "test_print_kitchen_sink", "language/visitor.py:Visitor.get_enter_leave_for_kind",
              starts_with("self.enter_leave_map.clear()"),
              "language/printer.py:print_ast language/printer.py:join"),
    ],
    "networkx": [
        Plant(ALGORITHM, "time_betweenness", f"{_CENTRAL}:_single_source_shortest_path_basic",
              swapped("not in D", "not in list(D)"), _BETWEENNESS),
        Plant(ALGORITHM, "time_components", "algorithms/components/connected.py:_plain_bfs",
              swapped("if w not in seen", "if w not in seen and w not in nextlevel"),
              f"algorithms/components/connected.py:connected_components {_SIZE}"),
        Plant(CALL, "time_clustering", f"{_CLUSTER}:_triangles_and_degree_iter", starts_with("G.copy()"),
              f"{_CLUSTER}:clustering classes/graph.py:Graph.add_edges_from"),
        Plant(CALL, "time_dijkstra", f"{_WEIGHTED}:_weight_function", swapped("data.get(", "dict(data).get("),
              f"{_WEIGHTED}:_dijkstra_multisource {_WEIGHTED}:_dijkstra"),
        Plant(COPY, "time_floyd", _FLOYD, swapped("minimum(A,", "minimum(np.asfortranarray(A),"), _MATRIX),
        Plant(COPY, "time_matrix", _MATRIX, swapped("return A", "return A.T.copy().T.copy()"), _SIZE),
        # The time grows in a function that uses the result.
        Plant(COPY, "time_floyd", _MATRIX, swapped("return A", "return A.astype(np.longdouble)"), _SIZE),
        Plant(THREAD, "time_in_a_pool", f"{_CENTRAL}:_accumulate_basic",
              starts_with("sorted(map(str, P.values()))"), _BETWEENNESS),
        Plant(THREAD, "time_clustering", f"{_CLUSTER}:clustering", _in_a_thread("target=G.copy"),
              f"{_CLUSTER}:_triangles_and_degree_iter"),
    ],
    "multidict": [
        Plant(IN_C, "time_look_up", f"{_TABLE_H}:md_get_one", in_c_starts_with(_SCAN), _LOOKING_UP),
        Plant(IN_C, "time_contains", f"{_TABLE_H}:md_contains",
              in_c_starts_with("Py_XDECREF(PyObject_Repr(key));"), f"{_TABLE_H}:md_calc_identity"),
        Plant(IN_C, "time_add", f"{_TABLE_H}:_md_add_with_hash_steal_refs", in_c_starts_with(_SCAN),
              f"{_TABLE_H}:md_add {_TABLE_H}:_md_resize"),
    ],
    "kornia": [
        Plant(COPY, "time_grey", "color/gray.py:rgb_to_grayscale", starts_with("image = image.clone()"),
              "core/check.py:KORNIA_CHECK_IS_TENSOR"),
        Plant(COPY, "time_blur", "filters/filter.py:filter2d",
              starts_with("input = input.double().mT.contiguous().mT.float().contiguous()"),
              "filters/gaussian.py:gaussian_blur2d filters/kernels.py:gaussian"),
    ],
}
# fmt: on
