"""What every case knows: the programs, the GPU, and the models and sizes to try."""

import importlib.util
import random
import string
from dataclasses import dataclass
from pathlib import Path

import trainers
from trainers import Json

from gpu_check.cases import Trial, Unavailable
from gpu_check.programs import Programs

MIB = 1 << 20
FIXTURES = trainers.ROOT / "tests" / "fixtures"


@dataclass
class Setting:
    programs: Programs
    quick: bool
    card: str = "unknown"
    bf16: bool = True
    torch_has_gpu: bool = False

    def require_torch(self) -> None:
        if not self.torch_has_gpu:
            raise Unavailable("PyTorch saw no GPU")

    def require_transformers(self) -> None:
        if importlib.util.find_spec("transformers") is None:
            raise Unavailable("transformers is not installed")
        self.require_torch()


@dataclass(frozen=True)
class Shape:
    """A T5 with heads of 64 and as many blocks in each stack."""

    name: str
    width: int
    hidden: int
    heads: int
    blocks: int
    vocabulary: int = 32128
    gated: bool = False

    def write_config(self, folder: Path) -> Path:
        """With the byte-level tokenizer, which needs no download."""
        folder.mkdir()
        architecture = {
            "model_type": "t5",
            "d_model": self.width,
            "d_ff": self.hidden,
            "d_kv": 64,
            "num_heads": self.heads,
            "num_layers": self.blocks,
            "vocab_size": self.vocabulary,
            "feed_forward_proj": "gated-gelu" if self.gated else "relu",
            "decoder_start_token_id": 0,
        }
        trainers.write_json(folder / "config.json", architecture)
        trainers.write_json(folder / "tokenizer_config.json", {"tokenizer_class": "ByT5Tokenizer"})
        return folder

    def training_flops(self, source: int, target: int) -> int:
        """Of one example's products, forward and backward, without any recomputation.

        A token of either side passes six projections in a pair of blocks: four in self-attention
        and two in cross-attention.
        """
        inner = self.heads * 64
        projection = self.width * inner
        feed_forward = (3 if self.gated else 2) * self.width * self.hidden
        weights = (source + target) * (6 * projection + feed_forward)
        scores = source * source + target * (target + 1) // 2 + target * source
        logits = target * self.width * self.vocabulary
        return 6 * (self.blocks * (weights + 2 * inner * scores) + logits)


TINY = Shape("tiny", 32, 64, 1, 1, vocabulary=384)
T5_SMALL = Shape("t5-small", 512, 2048, 8, 6)
T5_BASE = Shape("t5-base", 768, 3072, 12, 12)
T5_LARGE = Shape("t5-large", 1024, 4096, 16, 24)


def common_job(trial: Trial) -> Json:
    return {
        "device": "cuda",
        "nproc_per_node": 1,
        "dropout_rate": 0.1,
        "logging_steps": 1,
        "output_dir": str(trial.folder / "output"),
        "overwrite_output_dir": True,
    }


def random_job(trial: Trial, setting: Setting, shape: Shape, batch_size: int) -> Json:
    """New weights and one batch of random rows: 512 tokens in and 128 out, or a few if quick."""
    source, target = (24, 8) if setting.quick else (512, 128)
    draw = random.Random(0)

    def text(tokens: int) -> str:
        return "".join(draw.choices(string.ascii_letters + string.digits, k=tokens - 1))

    model, rows = shape.write_config(trial.folder / "model"), trial.folder / "rows.jsonl"
    trainers.write_rows(
        rows, ({"source": text(source), "target": text(target)} for _ in range(batch_size))
    )
    return common_job(trial) | {
        "config_name": str(model),
        "tokenizer_name": str(model),
        "train_file": str(rows),
        "max_source_length": source,
        "max_target_length": target,
        "per_device_train_batch_size": batch_size,
    }
