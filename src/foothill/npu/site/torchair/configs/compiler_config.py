"""The compiler's settings. None changes a result here, and setting one that is missing raises."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class DebugConfig:
    run_eagerly: bool = False


@dataclass(slots=True)
class CompilerConfig:
    mode: str = "max-autotune"
    debug: DebugConfig = field(default_factory=DebugConfig)
