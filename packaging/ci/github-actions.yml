name: Deploy
on:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  deploy:
    # A runner with kubecred, kubecred-exec and terraform on its PATH.
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v5
      - run: terraform init -input=false
      # With exec, a cancel reaches kubecred instead of ending only the step's shell.
      - run: exec kubecred run -- terraform apply -input=false -auto-approve
        env:
          KUBECRED_RANCHER_SERVER: rancher.example.com
          KUBECRED_RANCHER_TOKEN: ${{ secrets.RANCHER_TOKEN }}
