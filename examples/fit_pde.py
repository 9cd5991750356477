"""Find a rod's conductivity, point by point, and its heat loss from a few noisy thermometers.

    python examples/fit_pde.py --backend numba

The solver is ordinary NumPy code that writes in place. `scan` repeats its step, `vmap` runs the
experiments together, `jacobian` gives Gauss-Newton its matrix, and `compile` replays it all.
"""

import argparse
import dataclasses
import sys

import trivet as tv
import trivet.numpy as np

CELLS, KNOTS, READINGS, STEPS_PER_READING = 48, 6, 20, 10
TIME_STEP = 1e-4  # stable for conductivities of up to 2
THERMOMETERS = slice(4, None, 8)
NOISE = 0.002


@dataclasses.dataclass(frozen=True)
class Rod:
    log_conductivity: tv.Tensor
    """At evenly spaced knots."""
    loss_rate: tv.Tensor


def readings(rod: Rod, heated_at: tv.Tensor) -> tv.Tensor:
    """The thermometers' values over time, after one spot was heated. The ends are kept at 0."""
    x = np.linspace(0, 1, CELLS + 1)
    faces = (x[1:] + x[:-1]) / 2
    conductivity = np.exp(np.interp(faces, np.linspace(0, 1, KNOTS), rod.log_conductivity))

    def advance(u: tv.Tensor, _: None) -> tuple[tv.Tensor, None]:
        flux = conductivity * np.diff(u) * CELLS
        u[1:-1] += TIME_STEP * (np.diff(flux) * CELLS - rod.loss_rate * u[1:-1])
        return u, None

    def read(u: tv.Tensor, _: None) -> tuple[tv.Tensor, tv.Tensor]:
        u, _ = tv.scan(advance, u, length=STEPS_PER_READING)
        return u, u[THERMOMETERS]

    start = np.exp(-(((x - heated_at) / 0.07) ** 2))
    start[[0, -1]] = 0
    return tv.scan(read, start, length=READINGS)[1]


experiments = tv.vmap(readings, in_axes=(None, 0))


@tv.compile
def improve(rod: Rod, spots: tv.Tensor, measured: tv.Tensor) -> tuple[Rod, tv.Tensor, Rod]:
    """A Gauss-Newton step: the next rod, this one's misfit, and its parameters' standard errors."""

    def residuals(rod: Rod) -> tuple[tv.Tensor, tv.Tensor]:
        values = np.ravel(experiments(rod, spots) - measured) / NOISE
        return values, values

    slopes, values = tv.jacobian(residuals, has_aux=True)(rod)
    matrix = np.column_stack([slopes.log_conductivity, slopes.loss_rate])
    covariance = np.linalg.inv(matrix.T @ matrix)
    step, errors = covariance @ (values @ matrix), np.sqrt(np.diag(covariance))
    step /= np.maximum(1, 2 * np.abs(step[:-1]).max())  # a longer one could make it unstable
    rod = tv.tree_map(np.subtract, rod, Rod(step[:-1], step[-1]))
    return rod, np.sqrt(np.mean(values**2)), Rod(errors[:-1], errors[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="numpy", help="numpy, numba, torch, triton, ...")
    try:
        tv.set_backend(parser.parse_args().backend)
    except tv.TrivetError as error:
        sys.exit(str(error))
    true = Rod(np.log(np.array([0.5, 0.9, 1.3, 0.4, 0.7, 1.0])), np.array(8.0))
    spots = np.array([0.2, 0.5, 0.8])
    measured = experiments(true, spots)
    measured += NOISE * tv.random.normal(tv.random.key(0), measured.shape)

    rod = tv.tree_map(np.zeros_like, true)
    for step in range(1, 8):
        rod, misfit, errors = improve(rod, spots, measured)
        print(f"step {step}: the misfit is {misfit:.2f} times the noise")
    print(f"{'':20}{'true':>8}{'fitted':>8}{'error':>8}")
    for name, *columns in zip(tv.tree_paths(rod), *map(tv.tree_leaves, (true, rod, errors))):
        for row in np.column_stack(columns).tolist():
            print(f"{name:20}" + "".join(f"{value:8.3f}" for value in row))


if __name__ == "__main__":
    main()
