"""What runs on the bed: `stoker bench train`'s workloads, shrunk together with the hardware."""

from dataclasses import dataclass, replace
from statistics import fmean

from .bed import DRIVE_COUNT, Speeds

MIB = 1 << 20
DISK_BYTES, MEMORY_BYTES = 256 * MIB, 64 * MIB
FITTING_SHARE = 0.55  # of a dataset
STEP_S = 0.25
PERIODS, WARM_UP_PERIODS = 5, 2


@dataclass(frozen=True)
class Job:
    workload: str
    samples: int
    of_samples: int  # the workload's own count
    shape: tuple[str, ...]
    batch: int
    period_s: float
    save_bytes: int
    periods: int = PERIODS

    @property
    def place(self) -> list[str]:
        return [f"--workload={self.workload}", f"--prefix={self.workload}", "--keep"]

    def writing(self) -> list[str]:
        scale = f"--scale={self.samples / self.of_samples:.9f}"
        return [*self.place, scale, *self.shape, "--phases=write"]

    def first_epoch(self, share: float) -> list[str]:
        """Its beginning, at full speed and with no save to speak of."""
        steps = round(share * self.samples / self.batch)
        pace = "--step-time=1ms", f"--duration={steps}ms", "--saves=1", "--save-size=1KiB"
        return [*self.place, "--phases=train", f"--batch={self.batch}", *pace]

    def training(self) -> list[str]:
        return [
            *self.place,
            *("--phases=train", "--epoch=2", "--one-file", f"--batch={self.batch}"),
            f"--step-time={STEP_S}s",
            f"--duration={STEP_S + self.periods * self.period_s}s",
            f"--saves={self.periods}",
            f"--save-folders={self.periods}",
            f"--save-size={self.save_bytes}",
        ]


# Each has 320 MiB of samples, and asks for 8 to 10 MB of them a second.
RESNET = Job("resnet50", 2926, 1_281_167, (), 22, 4, 40 * MIB)
UNET = Job("unet3d", 168, 168, ("--sample-size=2MB",), 1, 5, 48 * MIB)
WHISPER = Job("whisper", 1678, 280_000, (), 12, 6, 56 * MIB)
JOBS = RESNET, UNET, WHISPER


@dataclass(frozen=True)
class Case:
    title: str
    jobs: tuple[Job, ...]
    speeds: Speeds
    serves: bool = False

    @property
    def least_stall_s(self) -> float:
        """With every save at the full speed of all drives, and no wait for a sample."""
        saved = fmean(job.save_bytes * (job.periods - WARM_UP_PERIODS) for job in self.jobs)
        return saved / (DRIVE_COUNT * self.speeds.drive_write)


USUAL = Speeds(8_000_000, 16_000_000, 18_000_000)
OTHER = Speeds(16_000_000, 10_000_000, 14_000_000)

KNOWN = {
    "resnet50": Case("ResNet-50", (RESNET,), USUAL),
    "unet3d": Case("3D U-Net", (UNET,), USUAL),
    "whisper": Case("Whisper", (WHISPER,), USUAL),
}
UNSEEN = {
    "shared": Case(
        "Two jobs beside serving",
        (
            replace(RESNET, batch=9, period_s=7, periods=5),
            replace(WHISPER, batch=5, period_s=8.75, periods=4, save_bytes=40 * MIB),
        ),
        USUAL,
        serves=True,
    ),
    "other": Case("ResNet-50 at other speeds", (replace(RESNET, period_s=6),), OTHER),
}
CASES = KNOWN | UNSEEN
