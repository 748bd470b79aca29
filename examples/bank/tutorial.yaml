# The bank case as published tutorials set it up: the coordinator has only the labels, and all is linear.
kind: vertical
drop: [duration]
split:
  data: public:bank
  rows: 33400
  by: columns
  columns:
    bank: [age, job, marital, education, default, housing, loan]
    partner: [contact, month, day_of_week, campaign, pdays, previous, poutcome,
              emp.var.rate, cons.price.idx, cons.conf.idx, euribor3m, nr.employed]
model: [{linear: 2}]
combine: sum
head: [{linear: 1}]
train: {optimizer: sgd, lr: 0.001, batch_size: 32, epochs: 20}
