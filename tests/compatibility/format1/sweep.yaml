format: 1
kind: sweep
profile: vo2_switch
vary: {drive: "2V:12V:4", R_s: [30k, 50k]}
duration: 1 ms
samples: 3
spread: {V_th: 5 %}
