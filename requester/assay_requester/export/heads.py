"""From a model to its ONNX file. It restates `learning.features` and `learning.neural`."""

from __future__ import annotations

import math

import numpy as np
from onnx import ModelProto

from assay_core.base.frozen import canonical, sha256
from assay_core.features.arrays import layout
from assay_core.features.feature_map import LEVEL
from assay_core.models.model import Model
from assay_core.models.neural import inputs
from assay_core.models.neural.layers import Means
from assay_core.models.neural.network import Network
from assay_requester.export import arrays, word_pieces
from assay_requester.export.columns import Columns
from assay_requester.export.graph import ROWS, Graph, Value, joined
from assay_requester.export.terms import Terms


def to_onnx(model: Model) -> ModelProto:
    graph, scale = Graph(), model.header.target.scale
    columns = Columns(graph, model.header.encoding)
    scores = (_linear if model.header.head == "linear" else _network)(model, columns)
    if scale:
        values = scores.cast(np.float64) * scale.spread + scale.centre
        if model.target.range:
            values = values.op("Clip", *map(values.like, model.target.range))
        graph.output("predictions", values.op("Squeeze", [1]), [ROWS])
    else:
        best = scores.op("ArgMax", dtype=np.int64, axis=1, keepdims=0)
        graph.output("predictions", graph.constant(model.labels, object)[best], [ROWS])
        graph.output("probabilities", scores.op("Softmax"), [ROWS, len(model.labels)])
    metadata = {
        "assay_model_sha256": sha256(model.to_bytes()),
        "target": model.target.name,
        "labels": canonical(model.labels).decode(),
        "units": canonical({c.name: c.unit for c in (model.target, *model.features)}).decode(),
    }
    return graph.model(metadata)


def _linear(model: Model, columns: Columns) -> Value:
    tensors, recipe, blocks = model.tensors, model.header.recipe, []
    if parts := _lifted(model, columns):
        dense = (joined(parts) - tensors["dense.mean"]) * tensors["dense.gain"]
        if len(directions := tensors["dense.directions"]):
            dense = dense + (dense @ directions.T * tensors["dense.changes"]) @ directions
        if recipe.levelled:
            dense = dense * (dense.like(1 + LEVEL) / (dense.squares() + LEVEL)).sqrt()
        blocks.append(dense)
    if recipe.buckets and len(chosen := tensors["terms"].tolist()):
        terms = Terms.of(columns.texts())
        owners, places = (
            terms.contexts(recipe.vertices) if recipe.vertices else terms.buckets(recipe.buckets)
        )
        places = places.looked_up({place: at for at, place in enumerate(chosen)})
        held = terms.text.counts(owners, places, len(chosen)).op("Sign") * tensors["terms.weights"]
        blocks.append(held / (held.squares() + 1).sqrt())
    return (joined(blocks) @ tensors["weights"].T if blocks else columns.zeros()) + tensors["bias"]


def _lifted(model: Model, columns: Columns) -> list[Value]:
    tensors, recipe, encoding, parts = model.tensors, model.header.recipe, columns.encoding, []
    if recipe.waves:
        table = columns.table() - tensors["table.centre"]
        waves = (table @ tensors["waves.frequencies"] + tensors["waves.phases"]).op("Cos")
        waves = (waves - tensors["waves.means"]) * tensors["waves.heights"]
        parts += [table @ tensors["table.mixing"], waves]
    elif encoding.width:
        parts.append(columns.table() / math.sqrt(len(encoding.features)))
    for column in encoding.of("array"):
        scaled = columns.array(column)
        if recipe.raw:
            parts.append(scaled.flat() / math.sqrt(math.prod(column.shape)))
        else:
            parts.append(arrays.described(scaled, layout(column.shape)))
    if recipe.encoder:
        parts.append(word_pieces.embedded(columns.texts(), recipe.encoder))
    return parts


def _network(model: Model, columns: Columns) -> Value:
    network, tensors, recipe, parts = (
        Network.of(model.header),
        model.tensors,
        model.header.recipe,
        [],
    )
    for column, tower in zip(columns.encoding.of("array"), network.towers, strict=True):
        shrinking = inputs.shrinking(column)
        height, width, channels = shrinking.plane
        planes = _means(
            columns.array(column).op("Reshape", [0, channels, height, width]), shrinking
        )
        for layer, means in tower:
            kernels = tensors[f"{layer.name}.weights"].reshape(layer.outputs, *layer.kernel, -1)
            constants = map(
                planes.like, (np.moveaxis(kernels, 3, 1), tensors[f"{layer.name}.bias"])
            )
            planes = planes.op("Conv", *constants, strides=layer.stride, pads=layer.padding * 2)
            planes = _means(planes.op("Relu"), means)
        parts.append(planes.op("Transpose", perm=[0, 2, 3, 1]).flat())
    if columns.encoding.width:
        parts.append(columns.table())
    if recipe.encoder:
        parts.append(word_pieces.embedded(columns.texts(), recipe.encoder) * inputs.TEXT_LENGTH)
    elif recipe.buckets:
        terms = Terms.of(columns.texts())
        held = terms.text.counts(*terms.buckets(recipe.buckets), recipe.buckets).op("Sign")
        parts.append(arrays.unit(held) * inputs.TEXT_LENGTH)
    values = joined(parts)
    for dense in network.layers:
        values = values @ tensors[f"{dense.name}.weights"].T + tensors[f"{dense.name}.bias"]
        values = values if dense is network.layers[-1] else values.op("Relu")
    return values


def _means(planes: Value, means: Means) -> Value:
    return planes.op("AveragePool", kernel_shape=means.block, strides=means.block)
