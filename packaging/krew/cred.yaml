apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: cred
spec:
  version: "v@VERSION@"
  homepage: "@REPOSITORY@"
  shortDescription: Keep Kubernetes credentials alive
  description: |
    Log in once to Rancher or an OIDC provider. kubecred then gives kubectl
    short-lived tokens, and renews them before they expire.
  caveats: |
    Where kubecred's messages say `kubecred`, type `kubectl cred`.
    An upgrade moves kubecred-exec to another folder of krew's store, so run
    `kubectl cred shim install` again afterwards if you use the shim.
  platforms:
    - selector:
        matchLabels: {os: linux, arch: amd64}
      uri: "@URL:x86_64-unknown-linux-gnu@"
      sha256: "@SHA256:x86_64-unknown-linux-gnu@"
      files:
        - {from: "*/bin/*", to: .}
        - {from: "*/share/doc/kubecred/LICENSE", to: .}
        - {from: "*/share/doc/kubecred/THIRD-PARTY-NOTICES", to: .}
      bin: kubecred
    - selector:
        matchLabels: {os: linux, arch: arm64}
      uri: "@URL:aarch64-unknown-linux-gnu@"
      sha256: "@SHA256:aarch64-unknown-linux-gnu@"
      files:
        - {from: "*/bin/*", to: .}
        - {from: "*/share/doc/kubecred/LICENSE", to: .}
        - {from: "*/share/doc/kubecred/THIRD-PARTY-NOTICES", to: .}
      bin: kubecred
    - selector:
        matchLabels: {os: darwin, arch: amd64}
      uri: "@URL:x86_64-apple-darwin@"
      sha256: "@SHA256:x86_64-apple-darwin@"
      files:
        - {from: "*/bin/*", to: .}
        - {from: "*/share/doc/kubecred/LICENSE", to: .}
        - {from: "*/share/doc/kubecred/THIRD-PARTY-NOTICES", to: .}
      bin: kubecred
    - selector:
        matchLabels: {os: darwin, arch: arm64}
      uri: "@URL:aarch64-apple-darwin@"
      sha256: "@SHA256:aarch64-apple-darwin@"
      files:
        - {from: "*/bin/*", to: .}
        - {from: "*/share/doc/kubecred/LICENSE", to: .}
        - {from: "*/share/doc/kubecred/THIRD-PARTY-NOTICES", to: .}
      bin: kubecred
    - selector:
        matchLabels: {os: windows, arch: amd64}
      uri: "@URL:x86_64-pc-windows-msvc@"
      sha256: "@SHA256:x86_64-pc-windows-msvc@"
      files:
        - {from: "*/bin/*", to: .}
        - {from: "*/share/doc/kubecred/LICENSE", to: .}
        - {from: "*/share/doc/kubecred/THIRD-PARTY-NOTICES", to: .}
      bin: kubecred.exe
