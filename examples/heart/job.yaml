# Heart disease at four hospitals (Janosi, Steinbrunn, Pfisterer and Detrano, 1988; CC BY 4.0).
# The files are read as published: no header row, and ? for a missing cell.
kind: horizontal
header: [age, sex, cp, trestbps, chol, fbs, restecg, thalach, exang, oldpeak, slope, ca, thal, num]
label: num
label_above: 0  # grades 1 to 4 all mean disease
sites:
  cleveland: {data: "public:heart-cleveland"}
  hungary: {data: "public:heart-hungarian"}
  switzerland: {data: "public:heart-switzerland"}
  long-beach: {data: "public:heart-va"}
