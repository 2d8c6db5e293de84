"""Lists come a page at a time, with a cursor that stays valid while rows are added."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Query
from pydantic import BaseModel
from sqlalchemy import Select
from sqlalchemy.orm import Session

from dgl_bot.store.models import Table

Item = TypeVar("Item")
Row = TypeVar("Row", bound=Table)


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None
    """Pass it as `cursor` to get the following page."""


@dataclass
class Paging:
    cursor: Annotated[str | None, Query(pattern=r"^[0-9]{1,18}$")] = None
    limit: Annotated[int, Query(ge=1, le=1000)] = 100

    def page(
        self,
        session: Session,
        table: type[Row],
        query: Select[Row],
        shape: Callable[[Row], Item],
        newest_first: bool = False,
    ) -> Page[Item]:
        if self.cursor:
            query = query.where(table.id < int(self.cursor) if newest_first else table.id > int(self.cursor))
        query = query.order_by(table.id.desc() if newest_first else table.id).limit(self.limit + 1)
        rows = session.scalars(query).all()
        following = str(rows[-2].id) if len(rows) > self.limit else None
        return Page(items=[shape(row) for row in rows[: self.limit]], next=following)


ThePaging = Annotated[Paging, Depends()]
