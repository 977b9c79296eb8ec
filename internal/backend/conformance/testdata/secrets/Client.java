import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse.BodyHandlers;
import java.net.http.WebSocket;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;

/** Prints the answers of a secretserver.Server's /check, /stream and /socket. */
public class Client {
    static final String AUTHORIZATION = "Bearer " + System.getenv("GITHUB_TOKEN");

    static HttpRequest buildRequest(String url) {
        return HttpRequest.newBuilder(URI.create(url)).header("Authorization", AUTHORIZATION).build();
    }

    public static void main(String[] args) throws Exception {
        var url = args[0];
        var client = HttpClient.newHttpClient();
        System.out.print(client.send(buildRequest(url + "/check"), BodyHandlers.ofString()).body());
        client.send(buildRequest(url + "/stream"), BodyHandlers.ofLines()).body().forEach(line -> {
            System.out.println(line);
            if (line.equals("first")) {
                client.sendAsync(buildRequest(url + "/release"), BodyHandlers.discarding()).join();
            }
        });
        var answer = new CompletableFuture<String>();
        var listener = new WebSocket.Listener() {
            @Override
            public CompletionStage<?> onText(WebSocket socket, CharSequence text, boolean isLast) {
                answer.complete(text.toString());
                return null;
            }
        };
        var socketUri = URI.create(url.replace("https:", "wss:") + "/socket");
        client.newWebSocketBuilder().header("Authorization", AUTHORIZATION).buildAsync(socketUri, listener).join().sendText("hello", true);
        System.out.println(answer.join());
        System.exit(0);
    }
}
