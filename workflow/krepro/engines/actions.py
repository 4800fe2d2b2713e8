"""The worker's action for each engine. An engine is imported only when it is used."""

from krepro.common.requests import EngineSettings
from krepro.engines.cases.driver import CheckNumerics
from krepro.engines.interface import Engine
from krepro.worker.tools import Tools


class CheckOnMachine(CheckNumerics):
    """The action that checks objects by interpreting their machine code on the CPU."""

    def make_engine(self, tools: Tools, settings: EngineSettings) -> Engine:
        from krepro.engines.machine.engine import MachineEngine

        return MachineEngine(tools, settings)


class CheckOnGpu(CheckNumerics):
    """The action that checks objects by launching them on a GPU through HIP."""

    has_limited_memory = False  # HIP reserves far more address space than it uses.

    def make_engine(self, tools: Tools, settings: EngineSettings) -> Engine:
        from krepro.engines.gpu import GpuEngine

        return GpuEngine(settings)
