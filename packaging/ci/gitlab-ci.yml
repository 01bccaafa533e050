deploy:
  # Needs a runner or image with kubecred, kubecred-exec and terraform on its PATH.
  variables:
    KUBECRED_RANCHER_SERVER: rancher.example.com
    # RANCHER_TOKEN is a protected CI/CD variable of the type File, so its value is a path.
    KUBECRED_RANCHER_TOKEN_FILE: $RANCHER_TOKEN
  script:
    - terraform init -input=false
    - kubecred run -- terraform apply -input=false -auto-approve
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
