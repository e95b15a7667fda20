"""The column names of the stored formats. They are a contract with users."""

from typing import Literal

from pydantic import BaseModel

SESSION_ID = "session_id"
SESSION_INDEX = "session_index"
POSITION = "position"
ITEM_ID = "item_id"
TIME = "time"
IS_TARGET = "is_target"
SEQUENCE = "sequence"

EXAMPLE_ID = "example_id"
PREFIX = "prefix"
TARGET = "target"
SPLIT_ID = "split_id"

ITEM_INDEX = "item_index"
SUPPORT = "support"

ITEMS = "items"
SCORE = "score"
RANK = "rank"
UPDATE = "update"  # marks the predictions of an adaptive replay

MODEL = "model"
FOLD = "fold"
LIST_LENGTH = "list_length"
STATUS = "status"

# Predictions on their way to ranks. A row with a null key is a bad one.
SCORES = "scores"  # of ITEMS, descending
BEST_RANK = "best_rank"  # the target's, if it won all its ties
WORST_RANK = "worst_rank"

Missing = Literal["error", "miss", "skip"]
IdType = Literal["long", "string"]
ExampleOrder = Literal["longest-first", "shortest-first"]

# A parsed log, before it has sessions: OWNER, ITEM_ID, TIME in microseconds, ROW, and as needed:
OWNER = "owner"  # the session, or the user where sessions are yet to be cut
ROW = "row"  # grows in file order
OFFSET = "offset"  # microseconds to add to TIME
IS_CLICK = "is_click"  # false for events that only hold a session together


def clicks_schema(session: IdType, item: IdType, *, stream: bool = False) -> str:
    return (
        f"{SESSION_ID} {session}, {SESSION_INDEX} long, {POSITION} int, {ITEM_ID} {item}, "
        f"{TIME} timestamp, {IS_TARGET} boolean" + (f", {SEQUENCE} long" if stream else "")
    )


def examples_schema(session: IdType, item: IdType) -> str:
    return (
        f"{EXAMPLE_ID} long, {SESSION_ID} {session}, {POSITION} int, "
        f"{PREFIX} array<{item}>, {TARGET} {item}"
    )


def items_schema(item: IdType) -> str:
    return f"{ITEM_ID} {item}, {ITEM_INDEX} long, {SUPPORT} long"


class Step(BaseModel):
    """What one step of the preparation kept and dropped. Rows of a log have no sessions yet."""

    name: str
    clicks: int
    sessions: int | None = None
    dropped_clicks: int = 0
    dropped_sessions: int | None = None


FLOAT_SPELLING = r"^\d+\.0+$"  # how pandas writes the integers of a column with a gap
