"""Saves a torch.distributed.checkpoint in the stock format, straight from the tensors' memory."""

from __future__ import annotations

import io
import os
import pickle
import re
import secrets
import uuid
import warnings
from typing import Any

import torch
from torch.distributed.checkpoint import filesystem, storage
from torch.distributed.checkpoint.metadata import Metadata, StorageMeta
from torch.distributed.checkpoint.planner import SavePlan, SavePlanner, WriteItemType
from torch.futures import Future

from . import _library as c
from ._archive import frame
from ._tensors import is_plain, place_of, type_of, wait_for
from .client import Client, Report, as_folder, default_client, host_piece
from .errors import ChangedError, Error, ExistsError, InvalidError

FILE_SIZE_MAX = 2 << 30  # give or take a tensor; it bounds the copies that are held at once
ALIGNED_SIZE_MIN = 256 << 10  # a tensor this large starts where a direct read can
REPLACED = re.compile(r"__\d+_\d+(_[0-9a-f]{16})?\.distcp|__\d+\.metadata")


def marker_name(rank: int | None) -> str:
    """Without collectives each rank has its own."""
    return ".metadata" if rank is None else f"__{rank}.metadata"


class Located:
    """What a writer and a reader share: where the checkpoint is."""

    def __init__(self, url: str | None, client: Client | None) -> None:
        self.url, self.client = url, client
        self.report = Report()

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        self.url = os.fspath(checkpoint_id) if checkpoint_id else self.url

    @property
    def checkpoint_id(self) -> str | None:
        return self.url

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return str(checkpoint_id).startswith("s3://")

    @property
    def _folder(self) -> str:
        if not self.url:
            raise InvalidError("the checkpoint has no address: give a url or a checkpoint_id")
        return as_folder(self.url)

    @property
    def _client(self) -> Client:
        return self.client or default_client()


class _File:
    """The pieces of one shard."""

    def __init__(self, name: str) -> None:
        self.name, self.size = name, 0
        self.pieces: list[c.Piece] = []
        self.owners: list[object] = []

    def append(self, piece: c.Piece, owner: object) -> None:
        if piece.size:
            self.pieces.append(piece)
            self.owners.append(owner)
            self.size += piece.size

    def add(self, data: torch.Tensor | io.BytesIO) -> int:
        """Returns where the item starts."""
        start = self.size
        if isinstance(data, io.BytesIO):
            self.append(*host_piece(data.getvalue()))
        elif is_plain(tensor := data.detach()):
            tensor = tensor.contiguous()
            head, tail = frame(tensor.dtype, tuple(tensor.shape))
            if tensor.nbytes >= ALIGNED_SIZE_MIN:
                self.append(*host_piece(bytes(-(start + len(head)) % c.ALIGNMENT)))
                start = self.size
            self.append(*host_piece(head))
            piece = c.Piece(tensor.data_ptr(), tensor.nbytes, place_of(tensor), type_of(tensor))
            self.append(piece, tensor)
            self.append(*host_piece(tail))
        else:
            torch.save(tensor.cpu().clone(), saved := io.BytesIO())
            self.add(saved)
        return start


class StorageWriter(Located, storage.StorageWriter):
    """For dcp.save and dcp.async_save. `report` adds up what this rank wrote.

    Shards have names that no other save uses, and the marker that lists them comes last. So a save
    over an older checkpoint replaces it in one step, and then deletes its shards.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        overwrite: bool = True,
        compress_on_bus: bool = False,
        client: Client | None = None,
    ) -> None:
        super().__init__(url, client)
        self.overwrite = overwrite
        self._flags = c.COMPRESS_ON_BUS if compress_on_bus else 0
        self.save_id = str(uuid.uuid4())
        self._rank, self._use_collectives, self._is_coordinator = 0, True, True

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        super().reset(checkpoint_id)
        self.save_id = str(uuid.uuid4())

    def storage_meta(self) -> StorageMeta:
        return StorageMeta(checkpoint_id=self.url, save_id=self.save_id)

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        self._is_coordinator = is_coordinator
        self._rank = kwargs.get("rank") or 0
        self._use_collectives = kwargs.get("use_collectives", True)

    def prepare_local_plan(self, plan: SavePlan) -> SavePlan:
        if not self._use_collectives:
            # The markers would be replaced one by one, and a failed save would load as a mix.
            self._refuse_existing("a save without collectives cannot replace it safely")
        elif self._is_coordinator and not self.overwrite:
            self._refuse_existing("overwrite is False")
        return plan

    def _refuse_existing(self, reason: str) -> None:
        if any(self._client.exists(self._folder + marker_name(one)) for one in (None, self._rank)):
            raise ExistsError(f"there is a checkpoint at {self.url}, and {reason}")

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        return plans

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Future[list[storage.WriteResult]]:
        # Items that change their size go last, so that tensors keep their places from save to save.
        items = sorted(plan.items, key=lambda item: item.type == WriteItemType.BYTE_IO)
        results: list[storage.WriteResult] = []
        token, number = secrets.token_hex(8), 0
        while len(results) < len(items):
            file = _File(f"__{self._rank}_{number}_{token}.distcp")
            while len(results) < len(items) and file.size < FILE_SIZE_MAX:
                item = items[len(results)]
                data = planner.resolve_data(item)
                if isinstance(data, torch.Tensor) and data.is_meta:
                    raise InvalidError(f"{item.index.fqn!r} is a meta tensor, and has no values")
                start = file.add(data)
                place = filesystem._StorageInfo(file.name, start, file.size - start)
                results.append(storage.WriteResult(item.index, place.length, place))
            wait_for(piece.place for piece in file.pieces)
            self._client._write(self._folder + file.name, file.pieces, self._flags, self.report)
            number += 1
        done: Future[list[storage.WriteResult]] = Future()
        done.set_result(results)
        return done

    def finish(self, metadata: Metadata, results: list[list[storage.WriteResult]]) -> None:
        metadata.version = getattr(filesystem, "CURRENT_DCP_VERSION", None)
        metadata.storage_data = {one.index: one.storage_data for rank in results for one in rank}
        metadata.storage_meta = self.storage_meta()
        marker = self._folder + marker_name(None if self._use_collectives else self._rank)
        client, pickled = self._client, pickle.dumps(metadata)
        replaced = self._replaced_by(metadata) if self._use_collectives else []
        client.write(f"{marker}.tmp", pickled, report=self.report)
        if replaced:
            # The server takes a delete for damage once a checkpoint counts, so these go before.
            # It counts a marker at once only if that is copied.
            client.write(marker, pickled, report=self.report)
            self._delete(replaced)
        client.copy(f"{marker}.tmp", marker)
        self._delete([f"{marker}.tmp"])

    def _replaced_by(self, metadata: Metadata) -> list[str]:
        """What older saves have left in the folder, whether they ended or not."""
        folder, shards = self._folder, {one.relative_path for one in metadata.storage_data.values()}
        names = {entry.url.rpartition("/")[2] for entry in self._client.list(f"{folder}__")}
        if gone := shards - names:
            cause = "another save to this folder has ended meanwhile, or it was deleted"
            raise ChangedError(f"the shard {folder}{min(gone)} is gone: {cause}")
        return [folder + name for name in sorted(names - shards) if REPLACED.fullmatch(name)]

    def _delete(self, urls: list[str]) -> None:
        try:
            for url in urls:
                self._client.delete(url)
        except Error as error:
            warnings.warn(f"needless files are left in {self.url}: {error}", stacklevel=2)
