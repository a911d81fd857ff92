# On top of compose.yaml: simulated GPUs and pods, on a machine with no NVIDIA driver.
services:
  rigvitals:
    environment:
      RIGVITALS_DEMO: "true"
      NVIDIA_VISIBLE_DEVICES: void
    deploy: !reset null
