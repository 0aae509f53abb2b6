format: 1
source: Synthetic values.
circuit:
  input: {v_in: V}
  parts:
    supply: {voltage: v_in, between: [top, ground]}
    R_1: {resistor: 47 kohm, between: [top, a]}
    R_2: {resistor: 47 kohm, between: [top, b]}
    C_1: {capacitor: 300 pF, between: [a, ground]}
    C_2: {capacitor: 300 pF, between: [b, ground]}
    C_c: {capacitor: 100 pF, between: [a, b]}
    X1: {device: device.yaml, between: [a, ground]}
    X2: {device: device.yaml, between: [b, ground], parameters: {V_th: 2.01 V}}
  start: {b: 0.5 V}
