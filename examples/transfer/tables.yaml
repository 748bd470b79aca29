# Two views of the same handwritten digits (Duin, 1998; CC BY 4.0). Only 100 rows are at both sites.
kind: transfer
target: kar
split:
  data: public:mfeat
  by: overlap
  source_rows: 1000
  target_rows: 500
  shared_rows: 100
  test_rows: 500
  columns: {pix: ["pix_*"], kar: ["kar_*"]}
