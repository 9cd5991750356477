from trivet_conformance import testgen

TestMLX = testgen("mlx")
