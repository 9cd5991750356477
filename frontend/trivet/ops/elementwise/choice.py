"""`where` of three operands, on which the formulas of other functions build."""

from trivet.ops.elementwise.function import Elementwise, any_dtype

where = Elementwise("where", any_dtype, "where", on_complex="where", has_condition=True)
