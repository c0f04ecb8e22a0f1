name: Bug report
description: Something raises, gives a wrong value, or is slower than stock MLX.
body:
  - type: textarea
    attributes:
      label: What happened
      description: Show the smallest program that goes wrong, and say what you expected.
    validations:
      required: true
  - type: textarea
    attributes:
      label: Output of the self-check
      description: Run `python -m mlx_kernels` and paste all that it prints, even if it passes.
      render: text
    validations:
      required: true
