format: 1
source: >-
  The oscillators' values are second-hand, from a third party's netlist after Maffezzoni et al. (2015), without its
  transition times; the coupling is illustrative. Checked against the exact solution and ngspice, not against measurements.
circuit:
  doc: Two relaxation oscillators on one supply. The capacitor between them locks them in anti-phase.
  input: {v_in: V}
  parts:
    supply: {voltage: v_in, between: [top, ground]}
    R_1: {resistor: 47 kohm, between: [top, a]}
    R_2: {resistor: 47 kohm, between: [top, b]}
    C_1: {capacitor: 300 pF, between: [a, ground]}
    C_2: {capacitor: 300 pF, between: [b, ground]}
    C_c: {capacitor: 100 pF, between: [a, b]}
    X1:
      device: ideal_switch
      between: [a, ground]
      parameters: {R_off: 100.2 kohm, R_on: 990 ohm, V_th: 1.99 V, V_hold: 1 V}
    X2:
      device: ideal_switch
      between: [b, ground]
      parameters: {R_off: 100.2 kohm, R_on: 990 ohm, V_th: 1.99 V, V_hold: 1 V}
  start: {b: 0.5 V}  # started alike, like oscillators stay in phase for ever, stable or not
