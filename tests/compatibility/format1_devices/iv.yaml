format: 1
kind: iv
profile: device.yaml
range: 0V:3V:16
loop: true
compliance: 2 mA
drive: 5 V
