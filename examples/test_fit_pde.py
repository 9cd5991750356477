def test_the_parameters_are_found_within_their_errors(run):
    lines = run().splitlines()
    misfits = [float(line.split()[5]) for line in lines if line.startswith("step")]
    assert misfits[0] > 10
    assert 0.9 < misfits[-1] < 1.1
    rows = [list(map(float, line.split()[1:])) for line in lines[len(misfits) + 1 :]]
    assert len(rows) == 7
    for true, fitted, error in rows:
        assert abs(fitted - true) < 4 * error < 0.4
