/* y = a @ b + bias in float32. Like the vendor's samples it has its sizes compiled in, reads input/ and
 * writes output/. Build it with -DM=… -DK=… -DN=…. */
#include <stdio.h>
#include <stdlib.h>

static float a[M][K], b[K][N], bias[N], y[M][N];

static void transfer(const char *path, const char *mode, void *data, size_t size) {
    FILE *file = fopen(path, mode);
    if (!file || (*mode == 'r' ? fread(data, 1, size, file) : fwrite(data, 1, size, file)) != size || fclose(file)) {
        perror(path);
        exit(1);
    }
}

int main(void) {
    transfer("input/x1_gm.bin", "rb", a, sizeof a);
    transfer("input/x2_gm.bin", "rb", b, sizeof b);
    transfer("input/bias.bin", "rb", bias, sizeof bias);
    for (int i = 0; i < M; i++)
        for (int j = 0; j < N; j++) {
            float sum = bias[j];
            for (int k = 0; k < K; k++) sum += a[i][k] * b[k][j];
            y[i][j] = sum;
        }
    transfer("output/output.bin", "wb", y, sizeof y);
    return 0;
}
