# A folder to copy: put your own files here, and name them below. These rows are made up.
# A shop knows who left. A bank and a phone company know other things about the same customers.
kind: vertical
id: customer
label: left
coordinator: {data: shop.csv}
sites:
  bank: {data: bank.csv}
  phone: {data: phone.csv}
model: {factory: "model:build"}  # `build` in model.py. Without this line, each party gets an MLP
train: {epochs: 20, batch_size: 32}
