"""What a call can raise. Each is also the built-in exception that fits it, where there is one."""


class Error(Exception):
    """The base of all the others, and a failure with no class of its own."""


class InvalidError(Error, ValueError):
    """An argument or a setting is wrong."""


class NotFoundError(Error, FileNotFoundError):
    """There is no such object or bucket."""


class MissingTensorError(Error, KeyError):
    """The model has no tensor of that name."""

    def __str__(self) -> str:
        return Exception.__str__(self)  # KeyError would put it in quotes


class DeniedError(Error, PermissionError):
    """The key is unknown or lacks the grant."""


class ChangedError(Error, OSError):
    """The object was replaced or deleted after it was opened."""


class ExistsError(Error, FileExistsError):
    """The call was told to replace nothing."""


class OutOfRangeError(Error, ValueError):
    """A range goes past the object's end."""


class TooSmallError(Error, ValueError):
    """The caller's buffer or tensor cannot hold what is stored."""


class DamagedError(Error, ValueError):
    """Bytes fail their checksum, or are not what they claim to be."""


class UnavailableError(Error, ConnectionError):
    """The server is away, silent or busy."""


class NoSpaceError(Error, OSError):
    """The server's drives or the bucket's quota are full."""


class NoMemoryError(Error, MemoryError):
    """This process is out of memory."""


class DeviceError(Error, RuntimeError):
    """CUDA or cuFile is missing, or has failed."""


class UnsupportedError(Error):
    """The server lacks this call, or PyTorch this type."""
