# Two relaxation oscillators, coupled by a capacitor. A circuit goes wherever a profile does.
# Check it with:  devsim profiles FILE
# Run it with:    devsim simulate FILE --drive 5V --duration 1ms --set X2.V_th=2.1V
format: 1
source: Say where the circuit and its values come from.

circuit:
  input: {v_in: V}    # what --drive, or a network, supplies
  parts:              # resistor, capacitor, inductor, voltage, current, device or heat; each name is a parameter
    supply: {voltage: v_in, between: [top, ground]}    # or a constant, or such as pulse:0V:1V:1us:5us
    R_1: {resistor: 47 kohm, between: [top, a]}
    R_2: {resistor: 47 kohm, between: [top, b]}
    C_1: {capacitor: 300 pF, between: [a, ground]}
    C_2: {capacitor: 300 pF, between: [b, ground]}
    C_c: {capacitor: 100 pF, between: [a, b]}
    X1: {device: ideal_switch, between: [a, ground]}    # a built-in device, or a path relative to this file
    X2: {device: ideal_switch, between: [b, ground], parameters: {V_th: 2.05 V}}
  start: {b: 0.5 V}   # other nodes start at 0; or 'steady'
  spike: X1           # a neuron's output; or such as {node: b, above: 1.5 V}
