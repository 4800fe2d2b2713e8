"""The worker's action for each engine. An engine is imported only when it is used."""

from krepro.common.orders import EngineOrder
from krepro.engines.cases.driver import CheckNumerics
from krepro.engines.interface import Engine
from krepro.worker.tools import Tools


class OnTheMachine(CheckNumerics):
    """Interpret the stored machine code."""

    generates_code = False

    def make_engine(self, tools: Tools, order: EngineOrder) -> Engine:
        from krepro.engines.machine.engine import MachineEngine

        return MachineEngine(tools, order)


class OnTheGpu(CheckNumerics):
    """Launch the object through HIP."""

    generates_code = False
    has_limited_memory = False  # HIP reserves far more addresses than it uses

    def make_engine(self, tools: Tools, order: EngineOrder) -> Engine:
        from krepro.engines.gpu import GpuEngine

        return GpuEngine(order)
