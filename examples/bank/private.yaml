# The bank case with a guarantee for the partner's rows, test rows included. `columns` is optional: what it
# leaves out is estimated with noise, from the same budget.
kind: vertical
privacy: {epsilon: 4, delta: 1.0e-5}
classes: ["no", "yes"]
drop: [duration]
split:
  data: public:bank
  rows: 33400
  by: columns
  columns:
    coordinator: [age, job, marital, education, default, housing, loan]
    partner: [contact, month, day_of_week, campaign, pdays, previous, poutcome,
              emp.var.rate, cons.price.idx, cons.conf.idx, euribor3m, nr.employed]
columns:
  contact: {levels: [cellular, telephone]}
  month: {levels: [jan, feb, mar, apr, may, jun, jul, aug, sep, oct, nov, dec]}
  day_of_week: {levels: [mon, tue, wed, thu, fri]}
  poutcome: {levels: [failure, nonexistent, success]}
  campaign: {range: [0, 10]}
  pdays: {range: [0, 999]}
  previous: {range: [0, 4]}
  emp.var.rate: {range: [-4, 2]}
  cons.price.idx: {range: [92, 95]}
  cons.conf.idx: {range: [-55, -25]}
  euribor3m: {range: [0, 6]}
  nr.employed: {range: [4950, 5250]}
