from collections.abc import Sequence

_Tap = tuple[list[str], int, int | None]

class Compilation:
    def __init__(
        self,
        source: str,
        is_text: bool,
        target: str,
        backend: str,
        kernel: str,
        activations: str,
        weight_args: Sequence[int],
        weights: str,
        scale_layout: str,
        nibble_order: str,
        max_m: int,
        max_context: int,
        kv_cache: str,
        tuning: str,
        bounds: Sequence[str] = (),
        max_sequences: int = 0,
        cache_tokens: int = 0,
        tp: int = 0,
    ) -> None: ...
    def emit(self, folder: str, /) -> bytes: ...
    def report(self) -> str: ...
    def explain(self) -> str: ...
    def tunable_dots(self) -> str: ...
    def weight_files(self) -> list[str]: ...
    def take_diagnostics(self) -> str: ...

def list_stages(path: str, /) -> tuple[int, list[tuple[str, list[int], list[int], list[_Tap]]]]: ...
def list_trials(problem: str, target: str, rounds_result: bool, /) -> str: ...
def get_bytes_per_microsecond(target: str, /) -> int: ...
