"""Which failures pass with time or an operator's help, so that work waits them out and is not given up."""

import errno

from sqlalchemy.exc import OperationalError

from dgl_bot.forges.protocol import UnavailableError
from dgl_bot.store.blobs.base import BlobsUnavailableError
from dgl_bot.store.database import is_damage

# A disk is full or failing, or the machine has run out of memory, files or processes.
_OF_THE_MACHINE = ("ENOSPC", "EDQUOT", "EROFS", "EIO", "ENOMEM", "EMFILE", "ENFILE", "EAGAIN")


def is_outage(error: BaseException) -> bool:
    if isinstance(error, UnavailableError | OperationalError | BlobsUnavailableError) or is_damage(error):
        return True
    return isinstance(error, OSError) and errno.errorcode.get(error.errno or 0) in _OF_THE_MACHINE
