"""What `/readyz` and `doctor` say of damaged storage."""

from dgl_bot.text.units import count

RESTORE = (
    "Stop the service, move the database aside, and run `dgl-bot restore --reuse-blobs` on the last backup."
)
PUT_BLOBS_BACK = (
    "Check that the blobs' disk or bucket is in place, and copy them back from a backup. "
    "Until then their logs show a gap, and `retry` makes their artifacts again."
)
MIRROR_IS_MADE_ANEW = "A git mirror was damaged. The next fetch makes it anew; check the disk of `data_dir`."
DELETE_MIRROR = (
    "The service makes it anew once git fails on it, or if you delete that folder. Check the disk."
)


def of_database(cause: str) -> str:
    return f"The database is damaged: {cause}."


def of_blobs(number: int) -> str:
    return f"Missing or damaged: {count(number, 'blob')} of logs and artifacts."
