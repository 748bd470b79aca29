# The four hospitals of job.yaml, each with DP-SGD. The ranges are those that medicine allows, not the data's.
kind: horizontal
header: [age, sex, cp, trestbps, chol, fbs, restecg, thalach, exang, oldpeak, slope, ca, thal, num]
label: num
label_above: 0  # grades 1 to 4 all mean disease
sites:
  cleveland: {data: "public:heart-cleveland"}
  hungary: {data: "public:heart-hungarian"}
  switzerland: {data: "public:heart-switzerland"}
  long-beach: {data: "public:heart-va"}
privacy: {epsilon: 5, delta: 1.0e-5}
columns:
  age: {range: [25, 85]}
  sex: {levels: [0, 1]}
  cp: {levels: [1, 2, 3, 4]}
  trestbps: {range: [80, 200]}
  chol: {range: [0, 500]}
  fbs: {levels: [0, 1]}
  restecg: {levels: [0, 1, 2]}
  thalach: {range: [60, 210]}
  exang: {levels: [0, 1]}
  oldpeak: {range: [-2, 5]}
  slope: {levels: [1, 2, 3]}
  ca: {levels: [0, 1, 2, 3]}
  thal: {levels: [3, 6, 7]}
