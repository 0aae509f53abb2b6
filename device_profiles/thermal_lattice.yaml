format: 1
source: >-
  After the code of Zhang, Sipling, Qiu, Schuller and Di Ventra (2024), arXiv:2312.12899, without its noise; the size and
  the supplies are illustrative. Checked against two independent integrations, not against measurements.
circuit:
  doc: Nine VO2 oscillators that share only heat. The others rest just below firing, until the corner's heat reaches them.
  parts:
    cells:
      repeat: [3, 3]
      nodes: [top, a]
      parts:
        V: {voltage: 9.55 V, between: [top, ground]}
        R: {resistor: 12 kohm, between: [top, a]}
        C: {capacitor: 145.34619 pF, between: [a, ground]}
        # Each of four links takes 2 % of a lone film's 205.58726 uW/K, and the bath keeps the rest.
        X: {device: vo2_film, between: [a, ground], parameters: {S_th: 189.14028 uW/K}}
      links:
        S_c: {heat: 4.1117452 uW/K, between: [X, X]}
      except: {V_1_1: 12.5 V}
