import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import io.lakefs.clients.sdk.*;
import io.lakefs.clients.sdk.model.*;
import java.io.File;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Usage: SdkScenarios SCENARIO REPOSITORY NAMESPACE
 *
 * <p>Creates the repository, runs one scenario in it, and prints what it saw as JSON, for test_java_sdk.py to judge.
 * The SDK itself refuses any reply that lacks a required field or has one of the wrong type.
 */
public final class SdkScenarios {
    private final ApiClient client = new ApiClient();
    private final BranchesApi branches = new BranchesApi(client);
    private final ObjectsApi objects = new ObjectsApi(client);
    private final RefsApi refs = new RefsApi(client);
    private final HttpClient http = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
    private final Map<String, Object> seen = new LinkedHashMap<>();
    private final String repo;

    private SdkScenarios(String repo, String namespace) throws ApiException {
        this.repo = repo;
        client.setBasePath(System.getenv("VARVE_ENDPOINT") + "/api/v1");
        client.setUsername(System.getenv("VARVE_ACCESS_KEY_ID"));
        client.setPassword(System.getenv("VARVE_SECRET_ACCESS_KEY"));
        client.setReadTimeout(60_000);
        new RepositoriesApi(client)
                .createRepository(new RepositoryCreation().name(repo).storageNamespace(namespace))
                .execute();
    }

    public static void main(String[] arguments) throws Exception {
        SdkScenarios scenarios = new SdkScenarios(arguments[1], arguments[2]);
        switch (arguments[0]) {
            case "history" -> scenarios.history();
            case "objects" -> scenarios.objects();
            case "refusals" -> scenarios.refusals();
            case "presigned" -> scenarios.presigned();
            default -> throw new IllegalArgumentException("no scenario is called " + arguments[0]);
        }
        System.out.println(new Gson().toJson(scenarios.seen));
    }

    private void history() throws ApiException, IOException {
        seen.put("version", new ConfigApi(client).getConfig().execute().getVersionConfig().getVersion());
        upload("main", "table", "old");
        new TagsApi(client).createTag(repo, new TagCreation().id("v1").ref(commit("main", "Load"))).execute();

        branch("etl/daily");
        upload("etl/daily", "table", "new");
        upload("etl/daily", "report", "done");
        seen.put("uncommitted", describe(branches.diffBranch(repo, "etl/daily").execute()));
        commit("etl/daily", "Update");
        seen.put("diff", describe(refs.diffRefs(repo, "main", "etl/daily").execute()));
        seen.put("before_merge", read("main", "table"));

        String merge = refs.mergeIntoBranch(repo, "etl/daily", "main")
                .merge(new Merge().message("Publish"))
                .execute()
                .getReference();
        seen.put("merge", merge);
        seen.put("after_merge", read("main", "table"));
        seen.put("at_tag", read("v1", "table"));
        List<Commit> log = refs.logCommits(repo, "main").firstParent(true).amount(2).execute().getResults();
        seen.put("log", log.stream().map(Commit::getMessage).toList());
        branches.revertBranch(repo, "main", new RevertCreation().ref(merge).parentNumber(1)).execute();
    }

    private void objects() throws ApiException, IOException {
        for (String path : List.of("a b", "a+b", "100%.csv", "dir/one", "dir/two")) {
            upload("main", path, "data of " + path);
        }
        objects.copyObject(repo, "main", "copy %25", new ObjectCopyCreation().srcPath("a+b")).execute();
        seen.put("size", objects.statObject(repo, "main", "copy %25").execute().getSizeBytes());
        seen.put("range", take(objects.getObject(repo, "main", "copy %25").range("bytes=5-6").execute()));

        List<List<String>> pages = new ArrayList<>();
        Pagination position = new Pagination().hasMore(true).nextOffset("");
        while (position.getHasMore()) {
            ObjectStatsList page = objects.listObjects(repo, "main")
                    .delimiter("/")
                    .amount(2)
                    .after(position.getNextOffset())
                    .execute();
            pages.add(page.getResults().stream().map(ObjectStats::getPath).toList());
            position = page.getPagination();
        }
        seen.put("pages", pages);
        objects.deleteObjects(repo, "main", new PathList().paths(List.of("dir/one", "dir/two"))).execute();
    }

    private void refusals() throws ApiException, IOException {
        branch("other");
        for (String branch : List.of("main", "other")) {
            upload(branch, "file", branch);
            commit(branch, "Write");
        }
        refused("conflict", () -> refs.mergeIntoBranch(repo, "other", "main").merge(new Merge()).execute());
        refused("no_changes", () -> commit("main", "Nothing"));
        refused("branch_exists", () -> branch("other"));
        refused("no_object", () -> read("main", "missing"));
        refused("object_exists", () -> objects.uploadObject(repo, "main", "file")
                .ifNoneMatch("*")
                .content(fileOf("again"))
                .execute());
        client.setPassword("wrong");
        refused("wrong_key", () -> read("main", "file"));
    }

    /** The calls with which the lakeFS Hadoop file system writes and reads a file in presigned mode. */
    private void presigned() throws ApiException, IOException, InterruptedException {
        StagingApi staging = new StagingApi(client);
        byte[] data = "sent past the API".getBytes(UTF_8);
        StagingLocation location = staging.getPhysicalAddress(repo, "main", "direct").presign(true).execute();
        HttpResponse<String> put = send(HttpRequest.newBuilder(URI.create(location.getPresignedUrl()))
                .header("Content-Type", "application/octet-stream")
                .PUT(HttpRequest.BodyPublishers.ofByteArray(data)));
        String etag = put.headers().firstValue("ETag").orElseThrow().replace("\"", "");
        refused("before_link", () -> read("main", "direct"));

        StagingMetadata metadata = new StagingMetadata().staging(location).checksum(etag).sizeBytes((long) data.length);
        seen.put("checksum", staging.linkPhysicalAddress(repo, "main", "direct", metadata).execute().getChecksum());

        String url = objects.statObject(repo, "main", "direct").presign(true).execute().getPhysicalAddress();
        HttpResponse<String> first = send(HttpRequest.newBuilder(URI.create(url)).header("Range", "bytes=0-0"));
        seen.put("content_range", first.headers().firstValue("Content-Range").orElseThrow());
        seen.put("body", send(HttpRequest.newBuilder(URI.create(url))).body());
    }

    private interface Call {
        void run() throws ApiException, IOException;
    }

    private void refused(String name, Call call) throws IOException {
        try {
            call.run();
            seen.put(name, "accepted");
        } catch (ApiException refusal) {
            seen.put(name, refusal.getCode());
        }
    }

    private HttpResponse<String> send(HttpRequest.Builder request) throws IOException, InterruptedException {
        HttpResponse<String> response = http.send(request.build(), HttpResponse.BodyHandlers.ofString());
        if (response.statusCode() >= 300) {
            throw new IOException(response + ": " + response.body());
        }
        return response;
    }

    private void branch(String name) throws ApiException {
        branches.createBranch(repo, new BranchCreation().name(name).source("main")).execute();
    }

    private String commit(String branch, String message) throws ApiException {
        return new CommitsApi(client).commit(repo, branch, new CommitCreation().message(message)).execute().getId();
    }

    private void upload(String branch, String path, String text) throws ApiException, IOException {
        objects.uploadObject(repo, branch, path).content(fileOf(text)).execute();
    }

    private String read(String ref, String path) throws ApiException, IOException {
        return take(objects.getObject(repo, ref, path).execute());
    }

    private static File fileOf(String text) throws IOException {
        Path file = Files.writeString(Files.createTempFile("upload", ".txt"), text);
        file.toFile().deleteOnExit();
        return file.toFile();
    }

    private static String take(File download) throws IOException {
        download.deleteOnExit();
        return Files.readString(download.toPath());
    }

    private static List<String> describe(DiffList diffs) {
        return diffs.getResults().stream().map(diff -> diff.getType() + " " + diff.getPath()).toList();
    }
}
