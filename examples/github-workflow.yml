# Copy this to .github/workflows/ in a repository that holds adapter/, calibration.txt and held-out.txt.
name: Publish quants
on:
  workflow_dispatch:
    inputs:
      ggufkit:
        description: The GitHub repository of ggufkit, as OWNER/NAME
        required: true
      model:
        description: The base model on Hugging Face
        default: HuggingFaceTB/SmolLM2-135M-Instruct

permissions:
  contents: read

jobs:
  quantize:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        type: [Q4_K_M, Q6_K]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ inputs.ggufkit }}
          path: ggufkit
      - name: Install ggufkit
        run: make -C ggufkit deb && sudo apt-get install -y ./ggufkit/build/ggufkit_*.deb
      - name: Download the base model
        run: pipx run --spec huggingface_hub hf download "$MODEL" --local-dir base --exclude 'onnx/*'
        env:
          MODEL: ${{ inputs.model }}
      - name: Merge, quantize, check and shard
        run: ggufkit/examples/publish.sh base adapter calibration.txt held-out.txt out
        env:
          TYPE: ${{ matrix.type }}
          MAX_KLD: "0.1"
      - uses: actions/upload-artifact@v4
        with:
          name: model-${{ matrix.type }}
          path: out
          compression-level: 0
