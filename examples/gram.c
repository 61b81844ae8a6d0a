/* The Gram matrix of a tall block, from C: in FP64, and then rounded to FP16 on the way in. */
#include <math.h>
#include <polygemm/polygemm.h>
#include <stdio.h>

enum { rows = 300, cols = 20 };
static double block[rows][cols];
static double gram[cols][cols];

static double worst_error(void) {
  double worst = 0;
  for (int i = 0; i < cols; ++i) {
    for (int j = 0; j < cols; ++j) {
      double sum = 0;
      for (int k = 0; k < rows; ++k) sum += block[k][i] * block[k][j];
      const double error = fabs(gram[i][j] - sum) / rows;
      if (!(error <= worst)) worst = error;
    }
  }
  return worst;
}

static polygemm_status multiply(polygemm_context* context, const char* format) {
  const polygemm_matrix b = polygemm_row_major(block, POLYGEMM_F64, rows, cols, 0);
  const polygemm_matrix d = polygemm_row_major(gram, POLYGEMM_F64, cols, cols, 0);
  polygemm_matrix a = b;
  a.is_transposed = 1;
  const polygemm_status status = polygemm_set_option(context, "operands", format);
  return status != POLYGEMM_SUCCESS ? status : polygemm_gemm(context, 1, &a, &b, 0, NULL, &d);
}

int main(void) {
  for (int k = 0; k < rows; ++k) {
    for (int i = 0; i < cols; ++i) block[k][i] = sin(k * (i + 1.0));
  }
  const char* const formats[] = {"f64", "f16:row"};
  const double expected_errors[] = {1e-14, 1e-3};
  polygemm_context* context = NULL;
  polygemm_status status = polygemm_create(&context);
  int is_accurate = 1;
  for (int index = 0; index < 2 && status == POLYGEMM_SUCCESS; ++index) {
    status = multiply(context, formats[index]);
    printf("%-8s error %.1e\n", formats[index], worst_error());
    is_accurate = is_accurate && worst_error() < expected_errors[index];
  }
  polygemm_destroy(context);
  if (status == POLYGEMM_SUCCESS) return is_accurate ? 0 : 1;
  fprintf(stderr, "%s\n", polygemm_last_error());
  return 2;
}
