import io.fabric8.kubernetes.client.Config;
import io.fabric8.kubernetes.client.KubernetesClientBuilder;
import java.io.File;

/** Prints the cluster's review of this client, which holds its user name. */
public class Fabric8 {
    public static void main(String[] arguments) {
        var config = Config.fromKubeconfig(new File(System.getenv("KUBECONFIG")));
        try (var client = new KubernetesClientBuilder().withConfig(config).build()) {
            System.out.println(client.raw("/apis/authentication.k8s.io/v1/selfsubjectreviews", "POST", "{}"));
        }
    }
}
