"""The JSON objects that describe a model, its op versions and the passes."""

from typing import Any

from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ops.registry import classify
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.analysis.versions.onnx_report import OnnxReport, OpRow
from stitchboard.passes.analysis.versions.report import VersionReport
from stitchboard.passes.analysis.versions.tflite_report import Need
from stitchboard.passes.flow.builders import BuilderReport, HardwareOp
from stitchboard.passes.registry import PASSES


def info_json(analysis: Analysis) -> dict[str, Any]:
    model, found = analysis.model, analysis.main
    graph, scope = model.graph, model.main_scope
    return {
        "inputs": graph.index.fed_inputs,
        "outputs": [item.name for item in graph.outputs],
        "nodes": [
            {
                "name": node.name,
                "label": scope.label(node),
                "op_type": node.op_type,
                "domain": node.domain,
                "inputs": node.inputs,
                "outputs": node.outputs,
                "class": classify(node).value,
                "cycles": found.cycles.get(node.id),
            }
            for node in graph.nodes
        ],
        "tensors": {name: tensor_json(facts) for name, facts in found.tensors.items()},
        "counts": found.counts,
    }


def tensor_json(facts: TensorFacts) -> dict[str, Any]:
    return {
        "shape": facts.shape,
        "element_type": facts.type.element_text if facts.type.known else None,
        "datatype": facts.datatype.name,
        "layout": facts.layout or None,
    }


def passes_json() -> dict[str, Any]:
    passes = [
        {
            "name": item.name,
            "title": item.title,
            "summary": item.summary(),
            "options": [
                {
                    "name": o.name,
                    "type": o.type.__name__,
                    "default": o.default,
                    "required": o.required,
                    "choices": o.choices,
                    "help": o.help,
                }
                for o in item.options()
            ],
        }
        for item in PASSES.values()
    ]
    return {"passes": passes}


def versions_json(report: VersionReport, builders: BuilderReport | None = None) -> dict[str, Any]:
    if isinstance(report, OnnxReport):
        return {
            "format": "onnx",
            "operators": [_op(row) for row in report.ops],
            "min_runtime_version": None,
            "opset": report.opset,
            "lowest_opset": report.lowest_opset,
            "lowest_opset_nodes": report.floor_labels,
            "onnxruntime": report.runtime,
            "dialect": builders.dialect_name if builders else None,
            "hardware": [_hardware_op(row) for row in builders.ops] if builders else [],
        }
    return {
        "format": "tflite",
        "operators": [_code(need) for need in report.codes],
        "min_runtime_version": report.stored_runtime,
        "required_runtime_version": report.required_runtime,
        "unknown_versions": [{"op": need.op, "version": need.final} for need in report.unknown],
    }


def _hardware_op(row: HardwareOp) -> dict[str, Any]:
    verdicts = row.verdicts.items()
    return {
        "op": row.op,
        "count": len(row.nodes),
        **{name: verdict.ability.value for name, verdict in verdicts},
        "reasons": {name: verdict.reason for name, verdict in verdicts if verdict.reason},
    }


def _code(need: Need) -> dict[str, Any]:
    return {
        "op": need.op,
        "version": need.stored,
        "required_version": need.required,
        "reason": need.reason,
        "oldest_runtime": need.runtime,
        "count": len(need.nodes),
    }


def _op(row: OpRow) -> dict[str, Any]:
    return {
        "op": row.op,
        "version": row.versions.effective,
        "required_version": row.floor.opset if row.floor else None,
        "reason": row.floor.reason if row.floor else None,
        "domain": row.domain,
        "opset": row.imported,
        "newest_version": row.versions.newest,
        "deprecated": row.is_deprecated,
        "runs": row.verdict.support.value,
        "count": len(row.nodes),
    }
