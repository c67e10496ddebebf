// The folder in which an analysis keeps its sensitivities and results, for a later run to go on from.
#pragma once

#include "job/analysis.h"

// `output` places the default folder.
bool analysis_choose_folder(Analysis *analysis, const char *output);
// Reads every weight, since saved work holds weights and a sample is not enough to trust it. Then finds saved
// sensitivities. Progress counts bytes.
bool analysis_identify(Analysis *analysis, const Execution *execution);
// Of the text that the model has written.
const char *analysis_text_path(const Analysis *analysis);
const char *analysis_sensitivity_path(const Analysis *analysis);
// Names a result that has been laid out, and finds it if it was saved.
bool analysis_find_result(const Analysis *analysis, Calibrated *result);
// Removes a result, the sensitivities and the text, and the folder if nothing else is in it.
void analysis_remove_work(const Analysis *analysis, const char *result_path);
// After a failure. If the folder holds work, the error says so; an empty default folder is removed.
void analysis_abandon(const Analysis *analysis);
