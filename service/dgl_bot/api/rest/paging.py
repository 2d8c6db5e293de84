"""Lists come a page at a time, with a cursor that stays valid while rows are added."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Query
from pydantic import BaseModel, Field
from sqlalchemy import Select
from sqlalchemy.orm import Session

from dgl_bot.store.models import Table

Item = TypeVar("Item")
Found = TypeVar("Found")
Row = TypeVar("Row", bound=Table)

CURSOR = "The `next` of the page before."
_Cursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,18}$", description=CURSOR)]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most items on a page.")]


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="Pass it as `cursor` to get the following page. Null on the last.")


def page_of(
    found: Sequence[Found], limit: int, cursor_of: Callable[[Found], object], shape: Callable[[Found], Item]
) -> Page[Item]:
    """`found` was asked for with `limit + 1`, which tells whether another page follows."""
    following = str(cursor_of(found[limit - 1])) if len(found) > limit else None
    return Page(items=[shape(one) for one in found[:limit]], next=following)


@dataclass
class Paging:
    cursor: _Cursor = None
    limit: Limit = 100

    @property
    def position(self) -> int | None:
        return int(self.cursor) if self.cursor else None

    def rows(
        self, session: Session, table: type[Row], query: Select[Row], newest_first: bool = False
    ) -> Sequence[Row]:
        if self.position is not None:
            query = query.where(table.id < self.position if newest_first else table.id > self.position)
        query = query.order_by(table.id.desc() if newest_first else table.id)
        return session.scalars(query.limit(self.limit + 1)).all()

    def page(
        self,
        session: Session,
        table: type[Row],
        query: Select[Row],
        shape: Callable[[Row], Item],
        newest_first: bool = False,
    ) -> Page[Item]:
        return page_of(self.rows(session, table, query, newest_first), self.limit, lambda row: row.id, shape)


@dataclass
class ShortPaging:
    """For a list that one build bounds."""

    cursor: _Cursor = None
    limit: Annotated[int | None, Query(ge=1, le=1000, description="Default: all on one page.")] = None

    def page(self, items: list[Item]) -> Page[Item]:
        start = int(self.cursor or 0)
        end = start + (self.limit or len(items))
        return Page(items=items[start:end], next=str(end) if items[end:] else None)


ThePaging = Annotated[Paging, Depends()]
TheShortPaging = Annotated[ShortPaging, Depends()]
