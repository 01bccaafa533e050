class Kubecred < Formula
  desc "Keeps Kubernetes credentials alive"
  homepage "@REPOSITORY@"
  version "@VERSION@"
  license "Apache-2.0"

  on_macos do
    on_arm do
      url "@URL:aarch64-apple-darwin@"
      sha256 "@SHA256:aarch64-apple-darwin@"
    end
    on_intel do
      url "@URL:x86_64-apple-darwin@"
      sha256 "@SHA256:x86_64-apple-darwin@"
    end
  end

  on_linux do
    on_arm do
      url "@URL:aarch64-unknown-linux-gnu@"
      sha256 "@SHA256:aarch64-unknown-linux-gnu@"
    end
    on_intel do
      url "@URL:x86_64-unknown-linux-gnu@"
      sha256 "@SHA256:x86_64-unknown-linux-gnu@"
    end
  end

  def install
    bin.install "bin/kubecred", "bin/kubecred-exec"
    man1.install Dir["share/man/man1/*"]
    doc.install Dir["share/doc/kubecred/*"]
    bash_completion.install "share/bash-completion/completions/kubecred"
    fish_completion.install "share/fish/vendor_completions.d/kubecred.fish"
    zsh_completion.install "share/zsh/site-functions/_kubecred"
  end

  service do
    run [opt_bin/"kubecred", "daemon", "run"]
    process_type :interactive
  end

  test do
    ENV["KUBECRED_HOME"] = testpath/"state"
    assert_match "not running", shell_output("#{bin}/kubecred-exec daemon status", 3)
  end
end
