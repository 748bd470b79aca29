# Bank Marketing (Moro, Cortez and Rita, 2014; CC BY 4.0): will a customer subscribe to a deposit?
# The bank knows who the customer is, and the outcome. A partner knows how and when they were called.
kind: vertical
drop: [duration]  # known only after the call, so it gives the label away
split:
  data: public:bank
  by: columns
  unmatched: 0.1  # of each file's rows are missing from the other
  columns:
    coordinator: [age, job, marital, education, default, housing, loan]
    partner: [contact, month, day_of_week, campaign, pdays, previous, poutcome,
              emp.var.rate, cons.price.idx, cons.conf.idx, euribor3m, nr.employed]
