import inspect
import os
import subprocess
import sys

import numpy
import pytest

import trivet as tv
import trivet.numpy
from trivet.backend import DTYPES, PRIMITIVES
from trivet_conformance import Call, Spec, generate, gives, oracle, usable_devices
from trivet_conformance.differences import float_results
from trivet_conformance.generator import open_device
from trivet_conformance.inputs import LAYOUTS
from trivet_conformance.specs import families

SPECS = [spec for family in families().values() for spec in family]
NAMES = [spec.name for spec in SPECS]


def ids(device="numpy", **options):
    return [case.id for case in generate(device, **options)]


def test_every_public_function_has_a_spec():
    functions = {name for name in tv.__all__ if inspect.isfunction(getattr(tv, name))}
    assert functions - set(NAMES) == set()


@pytest.mark.parametrize("extension", ["linalg", "random", "fft", "nn"])
def test_every_function_of_an_extension_has_a_spec_and_an_example(extension):
    module = getattr(tv, extension)
    functions = {
        f"{extension}.{name}": function
        for name in module.__all__
        if inspect.isfunction(function := getattr(module, name))
        and function is not getattr(tv, name, None)
    }
    assert functions.keys() == {name for name in NAMES if name.startswith(f"{extension}.")}
    assert all(">>> " in function.__doc__ for function in functions.values())


def test_most_of_numpy_s_functions_are_there_and_each_has_a_spec():
    theirs = {name: getattr(numpy, name) for name in numpy.__all__}
    functions = {name for name, f in theirs.items() if callable(f) and not inspect.isclass(f)}
    present = functions & set(trivet.numpy.__all__)
    assert len(present) >= 345
    own = {name for name in present if getattr(trivet.numpy, name) is not theirs[name]}
    # One spec serves all the names of one function.
    specified = [getattr(trivet.numpy, name) for name in own if f"numpy.{name}" in NAMES]
    files = {"fromfile", "load", "save", "savetxt", "savez", "savez_compressed"}  # tested on disk
    assert {name for name in own if getattr(trivet.numpy, name) not in specified} == files


def test_every_method_and_operator_has_a_spec():
    methods = {
        f"Tensor.{name}"
        for name, value in vars(tv.Tensor).items()
        if inspect.isfunction(value) or isinstance(value, property)
    }
    specified = {name.replace("numpy.ndarray.", "Tensor.") for name in NAMES}
    assert methods - specified == {"Tensor.__init__"}


def test_every_primitive_has_a_spec_and_they_come_first():
    names = {f"Backend.{name}" for name in (*PRIMITIVES, "real", "imag", "make_complex")}
    assert set(NAMES[: len(names)]) == names


def test_each_spec_has_its_own_name_and_some_cases():
    assert len(set(NAMES)) == len(NAMES)
    assert {case_id.split("/")[1] for case_id in ids(full=True)} == set(NAMES)


def takes_floats_to_floats(case):
    trial = case.trial()
    host = trial.call.on_host()
    has_floats = any(base.dtype in oracle.FLOATS for base in host.bases)
    return has_floats and bool(float_results(host.ask(trial.reference)))


def test_every_differentiable_function_has_gradient_cases():
    leave_trivet = {"from_dlpack", "Tensor.__dlpack__", "Tensor.__reduce__", "load"}
    # Finite differences say nothing of steps, such as those of a cast to float32.
    stepwise = {"numpy.heaviside", "numpy.spacing", "numpy.setdiff1d", "numpy.ndarray.options"}
    cases = [(case.id.split("/"), case) for case in generate("numpy") if case.overrides]
    checked = {path.split("/")[1] for path in ids(full=True) if "/gradient/" in path}
    swept = {spec.name for spec in SPECS if spec.sweeps and "Backend." not in spec.name} - checked
    unchecked = {
        path[1]
        for path, case in cases
        if path[1] in swept and len(path) == 4 and takes_floats_to_floats(case)
    }
    assert unchecked == leave_trivet | stepwise


def test_the_oracle_knows_every_dtype():
    assert [dtype.name for dtype in oracle.DTYPES] == [dtype.name for dtype in DTYPES]


@pytest.mark.parametrize("device", usable_devices())
def test_every_override_is_also_run_switched_off(device):
    composed = {case.id.split("/")[1] for case in generate(device) if not case.overrides}
    specs = [spec for spec in SPECS if spec.name in composed]
    tested = {name for spec in specs for name in (spec.composite or spec.name).split()}
    overrides = open_device(device).backend.overrides
    defined = [name for name in overrides if not name.startswith(("fft_", "linalg_"))]
    assert tested >= {name.removesuffix("_backward") for name in defined}


def test_the_cases_that_reach_the_elementwise_hook_are_also_run_without_it(altered_numpy):
    def elementwise(self, name, operands, dtype, in_place):
        is_offered = name == "multiply" if in_place else name == "exp" and dtype.is_complex
        return print if is_offered or name == "cbrt" else None

    cases = generate(altered_numpy(overrides={}, elementwise=elementwise))
    twins = [case for case in cases if not case.overrides]
    assert {case.id.split("/")[1] for case in twins} == {"exp", "Tensor.__imul__", "numpy.cbrt"}
    assert all(case.is_complex for case in twins if "/exp/" in case.id)


def test_ids_are_unique_and_the_full_run_includes_the_quick_one():
    full = ids(full=True)
    assert len(set(full)) == len(full)
    assert set(ids()) < set(full)


@pytest.mark.parametrize(
    ("names", "complaint"),
    [(["abs", "abs"], "2 cases have the id"), (["a/b"], "cannot have a '/'")],
)
def test_specs_whose_ids_would_be_ambiguous_are_refused(names, complaint):
    specs = [Spec(name, examples={"one": gives(Call(), 1)}) for name in names]
    with pytest.raises(ValueError, match=complaint):
        generate("numpy", specs={"mine": specs})


def test_a_sweep_covers_every_dtype_and_layout():
    labels = [case_id.split("/")[-1] for case_id in ids() if "/sum/any/" in case_id]
    traits = {trait for label in labels for trait in label.split("-")}
    assert traits >= {*LAYOUTS, *[dtype.name for dtype in DTYPES]}


def shapes(case):
    return [x.shape for x in case.trial().call.inputs()]


def cases_of(*functions, **options):
    specs = {"some": [spec for spec in SPECS if spec.name in functions]}
    return [case for case in generate("numpy", specs=specs, **options) if case.overrides]


@pytest.mark.parametrize("seed", range(3))
def test_only_the_quick_cases_of_functions_keep_to_few_shapes(seed):
    def met(function, **options):
        own = [case for case in cases_of(function, seed=seed, **options) if "/any/" in case.id]
        return {shapes(case)[0] for case in own}

    assert met("sum") == {(13,), (5, 7), (2, 3, 5), (37, 29), (3, 1367)}
    assert len(met("sum", full=True)) > 10
    assert met("Backend.sum") - met("sum")


def test_functions_share_their_shapes_in_the_quick_run():
    def dense(function):
        return {c.id.split("/")[-1][:7]: shapes(c) for c in cases_of(function) if "/dense/" in c.id}

    assert dense("add") == dense("hypot") != {}


def test_quick_gradients_differ_in_shape_from_function_to_function():
    cases = cases_of("sin", "cos", "tan", "exp", "log", "sqrt", "tanh", "sinh", "cosh")
    assert len({shapes(case)[0] for case in cases if "/gradient/floats/" in case.id}) == 3


def test_a_quick_case_has_the_same_data_in_the_full_run():
    quick, full = [{c.id: c for c in cases_of("sum", "tril", full=full)} for full in (False, True)]
    assert all(str(quick[i].trial().call) == str(full[i].trial().call) for i in quick)


def test_the_seed_changes_data_but_no_id():
    def data(seed):
        case = next(case for case in generate("numpy", seed=seed) if "/add/dense/" in case.id)
        return str(case.trial().call)

    assert ids(seed=0) == ids(seed=1)
    assert data(0) == data(0) != data(1)


def test_ids_and_data_are_the_same_in_every_process():
    program = (
        "import trivet_conformance as c\n"
        "for case in c.generate('numpy')[::40]: print(case.id, case.trial().call)"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", program], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1
