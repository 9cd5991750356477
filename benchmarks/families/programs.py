"""Whole programs as a NumPy user writes them. NumPy and `trivet.numpy` run the same source.

A program copies the inputs that it writes to, so every run starts from the same values.
"""

import dataclasses
from typing import Any

import numpy

import trivet.numpy

from ..workload import COMPILERS, Array, Draw, Inputs, Spelling, Workload, alike


def _reaction_and_diffusion(np: Any, steps: int, food: Any, eater: Any) -> Any:
    """Gray and Scott's two chemicals, in a dish whose walls let nothing through."""

    def spread(c: Any) -> Any:
        c[0], c[-1] = c[1], c[-2]
        c[:, 0], c[:, -1] = c[:, 1], c[:, -2]
        return c[:-2, 1:-1] + c[2:, 1:-1] + c[1:-1, :-2] + c[1:-1, 2:] - 4 * c[1:-1, 1:-1]

    food, eater = food.copy(), eater.copy()
    u, v = food[1:-1, 1:-1], eater[1:-1, 1:-1]
    for _ in range(steps):
        eaten = u * v**2
        u += 0.16 * spread(food) - eaten + 0.035 * (1 - u)
        v += 0.08 * spread(eater) + eaten - 0.095 * v
    return food, eater


def _dish(draw: Draw) -> tuple[Array, ...]:
    food, eater = draw.random.random((2, 53, 61))
    return numpy.array(2 + draw.length(1 / 2_500)), 1 - food / 2, eater / 4


def _waves(np: Any, height: Any, depth: Any) -> Any:
    """A harbour with a paddle at one end, open sea at the other, and walls along the sides."""
    now, before = height.copy(), height.copy()
    speed = 0.4 * np.sqrt(depth)
    stiffness = speed[1:-1, 1:-1] ** 2
    for step in range(8):
        curvature = np.diff(now[:, 1:-1], 2, axis=0) + np.diff(now[1:-1], 2, axis=1)
        after = before
        after[1:-1, 1:-1] = 2 * now[1:-1, 1:-1] - before[1:-1, 1:-1] + stiffness * curvature
        after[0] = np.sin(0.3 * step)
        after[-1] = now[-1] - speed[-1] * (now[-1] - now[-2])
        after[:, 0], after[:, -1] = after[:, 1], after[:, -2]
        now, before = after, now
    return now


def _harbour(draw: Draw) -> tuple[Array, ...]:
    shape = draw.shape(1, 1, share=1 / 3)
    return draw.random.normal(0, 0.1, shape), draw.random.uniform(0.5, 1.5, shape)


def _option_prices(np: Any, spot: Any, strike: Any, years: Any, volatility: Any) -> Any:
    """Black and Scholes's prices of a call and a put, and the call's sensitivity to volatility."""

    def density(x: Any) -> Any:
        return np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)

    def probability(x: Any) -> Any:
        t = 1 / (1 + 0.33267 * np.abs(x))  # Abramowitz and Stegun, 26.2.16
        tail = density(x) * t * (0.4361836 + t * (-0.1201676 + t * 0.937298))
        return np.where(x > 0, 1 - tail, tail)

    spread = volatility * np.sqrt(years)
    discounted = strike * np.exp(-0.03 * years)
    d = np.log(spot / discounted) / spread + spread / 2
    call = spot * probability(d) - discounted * probability(d - spread)
    return call, call - spot + discounted, spot * density(d) * np.sqrt(years)


def _options(draw: Draw) -> tuple[Array, ...]:
    count = draw.length(1 / 2)
    ranges = (80, 120), (80, 120), (0.25, 3), (0.1, 0.5)
    return tuple(draw.random.uniform(low, high, count) for low, high in ranges)


def _conjugate_gradients(np: Any, image: Any) -> Any:
    """Smooth an image that wraps around, by solving `(1 - laplacian) x = image`."""

    def apply(x: Any) -> Any:
        return 5 * x - sum(np.roll(x, shift, axis) for shift in (1, -1) for axis in (0, 1))

    x = np.zeros_like(image)
    residual, direction = image.copy(), image.copy()
    error = np.vdot(residual, residual)
    enough = 1e-16 * error
    while error > enough:
        applied = apply(direction)
        step = error / np.vdot(direction, applied)
        x += step * direction
        residual -= step * applied
        error, previous = np.vdot(residual, residual), error
        direction = residual + error / previous * direction
    return x


def _image(draw: Draw) -> tuple[Array, ...]:
    return (draw.random.random(draw.shape(1, 1, share=1 / 6)),)


def _page_rank(np: Any, sources: Any, targets: Any, interest: Any) -> Any:
    pages = len(interest)
    restart = interest / interest.sum()
    links = np.bincount(sources, minlength=pages)
    rank = np.full(pages, 1 / pages)
    while True:
        given = rank / np.maximum(links, 1)
        received = np.bincount(targets, weights=given[sources], minlength=pages)
        new = 0.85 * received + (0.15 + 0.85 * rank[links == 0].sum()) * restart
        if np.linalg.norm(new - rank, 1) < 1e-7:
            return new * pages
        rank = new


def _web(draw: Draw) -> tuple[Array, ...]:
    pages = draw.length(1 / 25)
    sources = numpy.sort(draw.indices(pages, 6 * pages))
    return sources, draw.indices(pages, 6 * pages), draw.random.random(pages)


def _flock(np: Any, position: Any, velocity: Any) -> Any:
    """Birds in a periodic box, which follow their neighbours and avoid the closest."""
    position, velocity = position.copy(), velocity.copy()
    for _ in range(8):
        offset = position[np.newaxis] - position[:, np.newaxis]
        offset -= np.round(offset)
        distance = np.hypot(offset[..., 0], offset[..., 1])
        np.fill_diagonal(distance, np.inf)
        sees = distance < 0.2
        seen = np.maximum(sees.sum(axis=1, keepdims=True), 1)
        pull = sees / seen - np.exp(-50 * distance)
        velocity += 0.1 * (sees @ velocity / seen) + np.einsum("ij,ijk->ik", pull, offset)
        velocity /= np.linalg.norm(velocity, axis=1, keepdims=True)
        position = (position + 0.01 * velocity) % 1
    return position, velocity


def _birds(draw: Draw) -> tuple[Array, ...]:
    count, _ = draw.shape(1, 1, share=1 / 15)
    return draw.random.random((count, 2)), draw.random.normal(size=(count, 2))


def _plasma(np: Any, position: Any, velocity: Any) -> Any:
    """Electrons on a ring, which feel each other through a field on a grid."""
    cells = 128
    position, velocity = position.copy(), velocity.copy()
    wavenumber = 2 * np.pi * np.fft.rfftfreq(cells)
    wavenumber[0] = 1
    for _ in range(10):
        left = np.floor(position).astype(int)
        share = position - left
        left, right = left % cells, (left + 1) % cells
        charge = np.bincount(left, 1 - share, cells) + np.bincount(right, share, cells)
        field = np.fft.irfft(1j * np.fft.rfft(charge / charge.mean() - 1) / wavenumber, cells)
        velocity -= 0.1 * ((1 - share) * field[left] + share * field[right])
        position += 0.1 * velocity
    return position, velocity


def _two_beams(draw: Draw) -> tuple[Array, ...]:
    count = draw.length(1 / 6)
    beam = draw.random.choice([-3.0, 3.0], count)
    return draw.random.uniform(0, 128, count), draw.random.normal(beam)


def _newton_fractal(np: Any, start: Any) -> Any:
    """The cube root of 1 that Newton's method finds from each point."""
    z = start.copy()
    moving = np.ones(z.shape, dtype=bool)
    for _ in range(20):
        w = z[moving]
        step = (w**3 - 1) / (3 * w**2)
        z[moving] = w - step
        moving[moving] = np.abs(step) > 1e-6
        if not moving.any():
            break
    return z


def _complex_plane(draw: Draw) -> tuple[Array, ...]:
    rows, columns = draw.shape(1, 1, share=1 / 8)
    return (numpy.linspace(-1.9, 2.1, columns) + 1j * numpy.linspace(-2.1, 1.9, rows)[:, None],)


def _k_means(np: Any, points: Any, centres: Any) -> Any:
    centres = centres.copy()
    for _ in range(4):
        nearest = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
        for k in range(len(centres)):
            members = points[nearest == k]
            if len(members):
                centres[k] = members.mean(axis=0)
    return centres


def _clouds(draw: Draw) -> tuple[Array, ...]:
    count = 20 + draw.length(1 / 75)
    points = draw.random.normal(draw.random.uniform(-3, 3, (7, 6))[draw.indices(7, count)])
    return points, points[:7]


def _binomial_tree(np: Any, strikes: Any) -> Any:
    """A put that may be used at any time, priced backwards through ever shorter levels."""
    levels = len(strikes)
    up, growth = np.exp(0.3 / np.sqrt(levels)), np.exp(0.03 / levels)
    chance = (growth - 1 / up) / (up - 1 / up)
    spot = 100 * up ** np.arange(1 - levels, levels, 2)
    value = np.maximum(strikes[-1] - spot, 0)
    for n in range(levels - 1, 0, -1):
        spot[:n] *= up
        waiting = (chance * value[1 : n + 1] + (1 - chance) * value[:n]) / growth
        value[:n] = np.maximum(waiting, strikes[n - 1] - spot[:n])
    return value


def _strikes(draw: Draw) -> tuple[Array, ...]:
    return (draw.random.uniform(99, 101, 4 + draw.length(1 / 600)),)


def _renewals(np: Any, lifetimes: Any) -> Any:
    """The chance of a replacement on each day, which depends on all the days before it."""
    fails = lifetimes / lifetimes.sum()
    replaced = np.zeros(len(fails))
    replaced[0] = 1
    for day in range(1, len(fails)):
        replaced[day] = np.dot(replaced[:day], fails[day:0:-1])
    return replaced * len(fails)


def _lifetimes(draw: Draw) -> tuple[Array, ...]:
    return (draw.random.random(6 + draw.length(1 / 300)),)


def _time_warping(np: Any, a: Any, b: Any) -> Any:
    """The cost of the best alignment of two signals, an element at a time."""
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0
    for i in range(len(a)):
        for j in range(len(b)):
            cost[i + 1, j + 1] = abs(a[i] - b[j]) + min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
    return cost[1:, 1:]


def _signals(draw: Draw) -> tuple[Array, ...]:
    return tuple(draw.random.normal(size=3 + n).cumsum() for n in draw.shape(1, 1, share=1 / 45))


def _program(name: str, inputs: Inputs, program: Spelling, host_inputs: int = 0) -> Workload:
    def in_trivet(_: Any, *arrays: Any) -> Any:
        return program(trivet.numpy, *arrays)

    others = "torch", *COMPILERS
    workload = alike(name, inputs, program, 1e-7, atol=1e-9, not_for=others)
    return dataclasses.replace(workload, trivet=in_trivet, host_inputs=host_inputs)


WORKLOADS = [
    _program("reactions on a small grid", _dish, _reaction_and_diffusion, host_inputs=1),
    _program("waves on a large grid", _harbour, _waves),
    _program("option prices", _options, _option_prices),
    _program("conjugate gradients", _image, _conjugate_gradients),
    _program("PageRank", _web, _page_rank),
    _program("flock, all pairs", _birds, _flock),
    _program("plasma, particles in cells", _two_beams, _plasma),
    _program("Newton's fractal", _complex_plane, _newton_fractal),
    _program("k-means", _clouds, _k_means),
    _program("binomial tree", _strikes, _binomial_tree),
    _program("renewal equation", _lifetimes, _renewals),
    _program("time warping, by elements", _signals, _time_warping),
]
