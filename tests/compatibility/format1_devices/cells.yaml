format: 1
source: Synthetic values.
circuit:
  parts:
    cells:
      repeat: [1, 2]
      nodes: [top, a]
      parts:
        V: {voltage: 9.55 V, between: [top, ground]}
        R: {resistor: 12 kohm, between: [top, a]}
        C: {capacitor: 145 pF, between: [a, ground]}
        X: {device: vo2_film, between: [a, ground]}
      links:
        S_c: {heat: 4 uW/K, between: [X, X]}
      except: {V_1_1: 12.5 V}
