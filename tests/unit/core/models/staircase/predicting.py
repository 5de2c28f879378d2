"""Each row falls into one bin, and the int32 tensor `levels` names that bin's height."""

import numpy as np

from assay_core.base.frozen import Frozen


class Settings(Frozen):
    edges: tuple[float, ...]


def shapes(header, tensors):
    bins = len(Settings(**header.settings).edges) - 1
    return {"levels": (bins,), "heights": (bins, 1)}


def indices(header):
    return {"levels": len(header.settings["edges"]) - 1}


def bins(header, examples):
    values, edges = header.encoding.table(examples.rows)[:, :1], header.settings["edges"]
    return ((values >= edges[:-1]) & ~(values >= edges[1:])).astype(np.float32)


def scores(header, tensors, examples):
    return bins(header, examples) @ tensors["heights"][tensors["levels"]]


export = scores


def shrunk(header, tensors, factor):
    return {**tensors, "heights": tensors["heights"] * np.float32(factor)}
