import java.net.URI;
import java.net.URLConnection;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.net.http.WebSocket;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;

// Get prints what a host says to each of Java's three clients.
public class Get {
	public static void main(String[] args) throws Exception {
		String bearer = "Bearer " + System.getenv("TOKEN");
		URI hello = URI.create("https://" + args[0] + "/hello");

		// The Gradle wrapper uses this one.
		URLConnection connection = hello.toURL().openConnection();
		connection.setRequestProperty("Authorization", bearer);
		connection.getInputStream().transferTo(System.out);

		HttpClient client = HttpClient.newHttpClient();
		HttpResponse<String> reply = client.send(HttpRequest.newBuilder(hello).header("Authorization", bearer).build(), HttpResponse.BodyHandlers.ofString());
		System.out.print(reply.version() + " " + reply.body());

		CompletableFuture<String> echo = new CompletableFuture<>();
		client.newWebSocketBuilder().header("Authorization", bearer).buildAsync(URI.create("wss://" + args[0] + "/socket"), new WebSocket.Listener() {
			final StringBuilder message = new StringBuilder();

			public CompletionStage<?> onText(WebSocket socket, CharSequence part, boolean last) {
				message.append(part);
				if (last) {
					echo.complete(message.toString());
				}
				socket.request(1);
				return null;
			}
		}).get().sendText("echo", true);
		System.out.println(echo.get());
		// A plain exit waits for the client's threads.
		Runtime.getRuntime().halt(0);
	}
}
