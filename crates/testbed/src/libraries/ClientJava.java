import io.kubernetes.client.openapi.apis.AuthenticationV1Api;
import io.kubernetes.client.openapi.models.V1SelfSubjectReview;
import io.kubernetes.client.util.Config;

/** Prints who the cluster says this client is. */
public class ClientJava {
    public static void main(String[] arguments) throws Exception {
        var api = new AuthenticationV1Api(Config.fromConfig(System.getenv("KUBECONFIG")));
        var review = api.createSelfSubjectReview(new V1SelfSubjectReview()).execute();
        System.out.println(review.getStatus().getUserInfo().getUsername());
        // The HTTP client's idle threads would keep the program running.
        System.exit(0);
    }
}
