# Fine-tunes a pretrained ResNet-18 (timm/resnet18.a1_in1k) on MNIST digits (LeCun and Cortes; CC BY-SA 3.0).
# The backbone is frozen, so only the last layer's 5,130 values travel, and not the model's 11 million.
# It needs `pip install timm`. Each party downloads the weights from Hugging Face, once.
kind: horizontal
split: {data: "public:mnist", rows: 1500, sites: 3}
transforms: [{scale: 1/255}]
model: {factory: "resnet:build"}
train: {rounds: 4, optimizer: adam, lr: 0.01}
baselines: false
