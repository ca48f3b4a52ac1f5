"""The list of the window's features."""

from stitchboard.app.features.accuracy import AccuracyFeature
from stitchboard.app.features.arrangement import ArrangementFeature
from stitchboard.app.features.blocks import BlocksFeature
from stitchboard.app.features.deployment import DeploymentFeature
from stitchboard.app.features.files import FilesFeature
from stitchboard.app.features.finn_build import FinnBuildFeature
from stitchboard.app.features.folding import FoldingFeature
from stitchboard.app.features.graph_editing import GraphEditingFeature
from stitchboard.app.features.help import HelpFeature
from stitchboard.app.features.inspector import InspectorFeature
from stitchboard.app.features.lowering import LoweringFeature
from stitchboard.app.features.model_diff import ModelDiffFeature
from stitchboard.app.features.own_figures import OwnFiguresFeature
from stitchboard.app.features.partitions import PartitionsFeature
from stitchboard.app.features.passes import PassesFeature
from stitchboard.app.features.preferences import PreferencesFeature
from stitchboard.app.features.projects import ProjectsFeature
from stitchboard.app.features.recovery import RecoveryFeature
from stitchboard.app.features.reload import ReloadFeature
from stitchboard.app.features.run import RunFeature
from stitchboard.app.features.simulation import SimulationFeature
from stitchboard.app.features.stitching import StitchingFeature
from stitchboard.app.features.target import TargetFeature
from stitchboard.app.features.task_list import TaskListFeature
from stitchboard.app.features.toolbar import ToolbarFeature
from stitchboard.app.features.tools import ToolsFeature
from stitchboard.app.features.view import ViewFeature
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.views.panels.problems import ProblemsPanel
from stitchboard.views.panels.versions import VersionsPanel


def build_features(context: FeatureContext) -> list[Feature]:
    """The features, in the order of their menu entries and panels.

    One that needs another is given it here. All else goes through `context`.
    """
    targets = TargetFeature(context)
    passes, inspector = PassesFeature(context, targets), InspectorFeature(context)
    run, task_list = RunFeature(context), TaskListFeature(context)
    model_diff = ModelDiffFeature(context, run)
    accuracy, simulation = AccuracyFeature(context, run), SimulationFeature(context, targets)
    projects = ProjectsFeature(context, targets, accuracy, simulation)
    stitching = StitchingFeature(context, targets, passes, task_list)
    deployment = DeploymentFeature(context, targets, passes, task_list)
    return [
        FilesFeature(context),
        GraphEditingFeature(context, inspector),
        ArrangementFeature(context),
        BlocksFeature(context),
        ToolbarFeature(context),
        passes,
        inspector,
        Feature(context, ProblemsPanel()),
        run,
        accuracy,
        Feature(context, VersionsPanel()),
        PartitionsFeature(context),
        model_diff,
        FinnBuildFeature(context, model_diff),
        ReloadFeature(context, model_diff, projects),
        targets,
        projects,
        LoweringFeature(context, targets),
        FoldingFeature(context, targets),
        simulation,
        stitching,
        deployment,
        ToolsFeature(context, targets, passes, stitching, task_list, deployment),
        task_list,
        RecoveryFeature(context),
        ViewFeature(context),
        OwnFiguresFeature(context),
        HelpFeature(context),
        PreferencesFeature(context, targets.usual),
    ]
